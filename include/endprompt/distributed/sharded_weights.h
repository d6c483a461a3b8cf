#pragma once

#include <vector>

#include "endprompt/distributed/group.h"
#include "endprompt/model/parameters.h"

namespace endprompt::distributed {

/// A model's master weights, of which each rank holds a shard, and the working weights that are
/// gathered from them. Resident ones are gathered once after each change, and others at each use.
class ShardedWeights : public Parameters {
 public:
  ShardedWeights(const hf::Layout& layout, Group& group, c10::ScalarType master,
                 c10::ScalarType working, bool resident);

  at::Tensor weights(int64_t index) override;
  void prefetch(int64_t index) override;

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
    Pending gather;
  };

  Group& group_;
  at::TensorOptions working_;
  bool resident_;
  std::vector<Unit> units_;
};

}  // namespace endprompt::distributed
