#include "endprompt/distributed/sharded_gradients.h"

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/fused.h"

namespace endprompt::distributed {

ShardedGradients::ShardedGradients(std::span<const int64_t> sizes, Group& group,
                                   c10::ScalarType dtype)
    : group_(group),
      fp32_(at::TensorOptions(at::kFloat).device(group.device())),
      direct_(group.job().alone() && dtype == at::kFloat) {
  for (const int64_t size : sizes) {
    const Shard shard = group.shard_of(size);
    units_.push_back({shard, ops::zeros({shard.size}, fp32_.dtype(dtype))});
  }
}

void ShardedGradients::begin_pass(bool reduce, Random rounding) {
  reduce_ = reduce;
  for (Unit& unit : units_) unit.rounding_key = rounding.next();
}

at::Tensor ShardedGradients::open(int64_t index, Range overwritten) {
  Unit& unit = units_[index];
  if (is_unopened(index)) {
    unit.whole = ops::empty({unit.shard.padded_whole}, fp32_);
    unit.whole.slice(0, overwritten.end).zero_();
  }
  return direct_ ? unit.sum : unit.whole;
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
