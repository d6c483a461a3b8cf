#pragma once

#include <span>
#include <vector>

#include "endprompt/distributed/group.h"

namespace endprompt::distributed {

/// Flat units of master weights, of which each rank holds a shard, and the working weights that are
/// gathered from them. Resident ones are gathered once after each change, and others at each use.
class ShardedWeights {
 public:
  ShardedWeights(std::span<const int64_t> sizes, Group& group, c10::ScalarType master,
                 c10::ScalarType working, bool resident);

  /// The whole unit, which is valid for as long as the caller holds it.
  at::Tensor gather(int64_t index);
  /// Starts on a `gather` that is to come.
  void prefetch(int64_t index);

  const at::Tensor& master(int64_t unit) const { return units_[unit].master; }
  /// Whoever changes the master must write the same values here too, if it is defined.
  const at::Tensor& working_copy(int64_t unit) const { return units_[unit].working_copy; }
  void mark_changed(int64_t unit) { units_[unit].gathered = false; }

 private:
  struct Unit {
    Shard shard;
    at::Tensor master = {};
    at::Tensor working_copy = {};
    at::Tensor whole = {};
    bool gathered = false;
    Pending pending;
  };

  Group& group_;
  at::TensorOptions working_;
  bool resident_;
  std::vector<Unit> units_;
};

}  // namespace endprompt::distributed
