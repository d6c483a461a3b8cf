#pragma once

#include <optional>
#include <span>
#include <vector>

#include "endprompt/base/random.h"
#include "endprompt/distributed/group.h"

namespace endprompt::distributed {

/// Flat units of a gradient, summed over ranks and micro-batches, of which each rank holds a shard.
///
/// A backward pass opens a unit, adds into the whole fp32 buffer that it gets, and closes it. The
/// reduce-scatter then runs while the next unit computes.
class ShardedGradients {
 public:
  ShardedGradients(std::span<const int64_t> sizes, Group& group, c10::ScalarType dtype);

  /// Unless `reduce` is set, this pass's buffers stay open for the next to add to. `rounding`
  /// decides how bf16 shards are rounded.
  void begin_pass(bool reduce, Random rounding);
  /// Whether `open` would have to make a new buffer for the unit.
  bool is_unopened(int64_t index) const { return !direct_ && !units_[index].whole.defined(); }
  /// A new buffer holds zeros, but garbage in `overwritten`, which begins at 0.
  at::Tensor open(int64_t index, Range overwritten = {});
  void close(int64_t index);

  /// Waits until every closed unit has reached its shard.
  void settle();
  const at::Tensor& shard(int64_t unit) const { return units_[unit].sum; }

 private:
  struct Unit {
    Shard shard;
    at::Tensor sum;
    at::Tensor whole = {};
    uint64_t rounding_key = 0;
  };
  struct Reduction {
    int64_t unit;
    uint64_t rounding_key;
    at::Tensor whole;
    at::Tensor part;
    Pending pending;
  };

  Group& group_;
  at::TensorOptions fp32_;
  bool direct_;  // One rank with fp32 shards adds straight into them.
  bool reduce_ = true;
  std::vector<Unit> units_;
  std::optional<Reduction> in_flight_;
};

}  // namespace endprompt::distributed
