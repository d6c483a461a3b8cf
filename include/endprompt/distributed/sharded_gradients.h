#pragma once

#include <optional>
#include <vector>

#include "endprompt/base/random.h"
#include "endprompt/distributed/group.h"
#include "endprompt/model/block.h"

namespace endprompt::distributed {

/// A model's gradient, summed over ranks and micro-batches, of which each rank holds a shard.
///
/// A backward pass opens a unit, adds into the whole fp32 buffer that it gets, and closes it. The
/// reduce-scatter then runs while the next unit computes.
class ShardedGradients {
 public:
  ShardedGradients(const hf::Layout& layout, Group& group, c10::ScalarType dtype);

  /// Unless `reduce` is set, this pass's buffers stay open for the next to add to. `rounding`
  /// decides how bf16 shards are rounded.
  void begin_pass(bool reduce, Random rounding);
  at::Tensor open(int64_t index);
  /// For a caller that writes every matrix of the unit in full.
  FlatGradient open_to_overwrite(int64_t index);
  void close(int64_t index);

  /// Waits until every closed unit has reached its shard.
  void settle();
  const at::Tensor& shard(int64_t unit) const { return units_[unit].sum; }

 private:
  struct Unit {
    Shard shard;
    int64_t matrix_size;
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
