#include "endprompt/distributed/sharded_weights.h"

#include "endprompt/ops/buffers.h"

namespace endprompt::distributed {

ShardedWeights::ShardedWeights(std::span<const int64_t> sizes, Group& group, c10::ScalarType master,
                               c10::ScalarType working, bool resident)
    : group_(group),
      working_(at::TensorOptions(working).device(group.device())),
      resident_(resident) {
  for (const int64_t size : sizes) {
    Unit& unit = units_.emplace_back(Unit{group.shard_of(size)});
    if (resident) {
      unit.whole = ops::zeros({unit.shard.padded_whole}, working_);
      const at::Tensor own = unit.whole.narrow(0, unit.shard.offset, unit.shard.size);
      (master == working ? unit.master : unit.working_copy) = own;
    }
    if (!unit.master.defined()) unit.master = ops::zeros({unit.shard.size}, working_.dtype(master));
  }
}

void ShardedWeights::prefetch(int64_t index) {
  Unit& unit = units_[index];
  if (std::exchange(unit.gathered, true)) return;
  if (!resident_) {
    unit.whole = ops::empty({unit.shard.padded_whole}, working_);
    unit.whole.narrow(0, unit.shard.offset, unit.shard.size).copy_(unit.master);
  }
  unit.pending = group_.all_gather(unit.whole);
}

at::Tensor ShardedWeights::gather(int64_t index) {
  prefetch(index);
  Unit& unit = units_[index];
  unit.pending.wait();
  group_.job().progress();
  if (resident_) return unit.whole;
  unit.gathered = false;
  return std::exchange(unit.whole, {});
}

}  // namespace endprompt::distributed
