#pragma once

#include <vector>

#include "endprompt/distributed/sharded_gradients.h"
#include "endprompt/distributed/sharded_weights.h"
#include "endprompt/model/gradients.h"
#include "endprompt/model/parameters.h"
#include "endprompt/ops/fused.h"
#include "endprompt/plan/memory_plan.h"
#include "endprompt/store/checkpoint.h"

namespace endprompt {

/// This rank's shards of the weights, the gradient and the optimizer's moments. A pass sees them as
/// whole units, which are gathered from all ranks and reduced over them.
class TrainingState : public Parameters, public Gradients {
 public:
  TrainingState(hf::TrainingLayout layout, const MemoryPlan& plan, distributed::Group& group);

  const hf::TrainingLayout& layout() const { return layout_; }
  int64_t units() const { return std::ssize(layout_.model); }
  distributed::Group& group() const { return group_; }

  /// Those that a checkpoint of it has.
  std::vector<StatePart> parts() const;
  void load(StatePart part, const hf::TensorSource& source);
  /// A part's shard of each unit.
  std::vector<at::Tensor> shards(StatePart part) const;
  /// Writes `shards`, which are those or a copy of them. With a copy, training may go on meanwhile.
  Checksums save(StatePart part, std::span<const at::Tensor> shards, const fs::path& folder) const;

  UnitWeights weights(int64_t unit) override;
  void prefetch(int64_t unit) override;
  FlatGradient open(int64_t unit, bool may_be_blank) override;
  void close(int64_t unit) override { gradients_.close(unit); }
  void finish() override { gradients_.settle(); }

  /// The weights from before training, if the layout keeps all of them.
  Parameters& frozen() { return frozen_parameters_; }

  distributed::ShardedGradients& gradients() { return gradients_; }
  /// Makes the next use of a unit's weights gather them anew.
  void forget_gathered(int64_t unit) { trained_.mark_changed(unit); }
  /// A unit's shards, for the caller to change.
  ops::AdamWState shards_to_update(int64_t unit);

 private:
  class View;

  class Frozen : public Parameters {
   public:
    explicit Frozen(distributed::ShardedWeights& shards) : shards_(shards) {}
    UnitWeights weights(int64_t unit) override { return {shards_.gather(unit)}; }
    void prefetch(int64_t unit) override { shards_.prefetch(unit); }

   private:
    distributed::ShardedWeights& shards_;
  };

  const hf::Layout& layout_of(StatePart part) const {
    return part == StatePart::kFrozen ? layout_.frozen : layout_.trained;
  }
  const at::Tensor& shard(StatePart part, int64_t unit) const;

  hf::TrainingLayout layout_;
  distributed::Group& group_;
  distributed::ShardedWeights trained_;
  distributed::ShardedWeights frozen_;
  Frozen frozen_parameters_{frozen_};
  distributed::ShardedGradients gradients_;
  std::vector<at::Tensor> first_moments_;
  std::vector<at::Tensor> second_moments_;
};

}  // namespace endprompt
