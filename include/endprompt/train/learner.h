#pragma once

#include <optional>
#include <span>
#include <vector>

#include "endprompt/distributed/sharded_gradients.h"
#include "endprompt/distributed/sharded_weights.h"
#include "endprompt/train/backprop.h"
#include "endprompt/train/checkpoint.h"
#include "endprompt/train/memory_plan.h"

namespace endprompt {

struct StepResult {
  double loss;
  double gradient_norm;  ///< Before clipping.
  bool applied;          ///< False if either was not finite; nothing has changed then.
};

/// This rank's part of a model and its optimizer state, and the step that all ranks take together.
class Learner {
 public:
  /// `config` is resolved.
  Learner(const hf::Architecture& model, const Config& config, const Planner& planner,
          distributed::Group& group);

  std::vector<StatePart> parts() const;
  void load(StatePart part, const hf::TensorSource& source);
  Checksums save(StatePart part, const fs::path& folder) const;

  /// Every rank passes the whole batch, and computes its own share. `progress` is from before it.
  StepResult step(std::span<const Sample> batch, const Progress& progress, double learning_rate);

  /// The loss that a step on `samples` would report. Nothing changes.
  double loss_on(std::span<const Sample> samples);

  /// Throws unless overlapped and serial communication give the same gradient for `sample`. A race
  /// between streams would otherwise corrupt a run silently. The state is left as it was.
  void check_overlap(const Sample& sample);

  Parameters& parameters() { return adapted_ ? static_cast<Parameters&>(*adapted_) : weights_; }

 private:
  class View;

  const hf::Layout& layout(StatePart part) const {
    return part == StatePart::kFrozen ? frozen_layout_ : layout_;
  }
  const at::Tensor& shard(StatePart part, int64_t unit) const;
  /// This rank's share of the loss, as the sum of `run(micro_batch, index, is_last)`.
  template <typename Run>
  at::Tensor over_micro_batches(std::span<const Sample> batch, BatchShape shape, Run run);
  at::Tensor accumulate_gradient(std::span<const Sample> batch, BatchShape shape, int64_t step);
  void update(const ops::AdamWStep& step, Random rounding);
  int64_t units() const { return std::ssize(layout_); }

  int64_t seed_;
  Config::Train train_;
  MemoryPlan plan_;
  BatchShape shape_;
  BackpropOptions backprop_;
  distributed::Group& group_;
  Decoder decoder_;
  hf::Layout layout_;  // Of what is trained.
  hf::Layout frozen_layout_;
  distributed::ShardedWeights weights_;
  distributed::ShardedWeights frozen_;
  std::optional<AdaptedParameters> adapted_;
  distributed::ShardedGradients gradients_;
  std::vector<at::Tensor> first_moments_;
  std::vector<at::Tensor> second_moments_;
};

}  // namespace endprompt
