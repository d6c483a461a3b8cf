#include "endprompt/distributed/sharded_gradients.h"

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/fused.h"

namespace endprompt::distributed {

ShardedGradients::ShardedGradients(const hf::Layout& layout, Group& group, c10::ScalarType dtype)
    : group_(group),
      fp32_(at::TensorOptions(at::kFloat).device(group.device())),
      direct_(group.job().alone() && dtype == at::kFloat) {
  for (const hf::Unit& tensors : layout) {
    const Shard shard = group.shard_of(tensors.size());
    units_.push_back({shard, tensors.matrix_size(), ops::zeros({shard.size}, fp32_.dtype(dtype))});
  }
}

void ShardedGradients::begin_pass(bool reduce, Random rounding) {
  reduce_ = reduce;
  for (Unit& unit : units_) unit.rounding_key = rounding.next();
}

at::Tensor ShardedGradients::open(int64_t index) {
  Unit& unit = units_[index];
  if (direct_) return unit.sum;
  if (!unit.whole.defined()) unit.whole = ops::zeros({unit.shard.padded_whole}, fp32_);
  return unit.whole;
}

FlatGradient ShardedGradients::open_to_overwrite(int64_t index) {
  Unit& unit = units_[index];
  if (direct_ || unit.whole.defined()) return {open(index)};
  unit.whole = ops::empty({unit.shard.padded_whole}, fp32_);
  unit.whole.slice(0, unit.matrix_size).zero_();
  return {unit.whole, /*blank=*/true};
}

void ShardedGradients::close(int64_t index) {
  if (direct_ || !reduce_) return;
  settle();
  Unit& unit = units_[index];
  const at::Tensor whole = std::exchange(unit.whole, {});
  const bool alone = group_.job().alone();
  const at::Tensor part = alone ? whole : ops::empty({unit.shard.size}, fp32_);
  in_flight_ = {index, unit.rounding_key, whole, part, group_.reduce_scatter(part, whole)};
  if (alone) settle();
}

void ShardedGradients::settle() {
  if (!in_flight_) return;
  in_flight_->pending.wait();
  const Unit& unit = units_[in_flight_->unit];
  ops::accumulate(unit.sum, in_flight_->part, {in_flight_->rounding_key, unit.shard.offset});
  in_flight_.reset();
}

}  // namespace endprompt::distributed
