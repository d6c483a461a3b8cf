#pragma once

#include <span>

#include "endprompt/model/backprop.h"
#include "endprompt/model/loss.h"
#include "endprompt/train/training_state.h"

namespace endprompt {

/// Runs batches through the model in micro-batches. Every rank passes the whole batch, and computes
/// its own share.
class GradientAccumulator {
 public:
  GradientAccumulator(const RunSpec& spec, const MemoryPlan& plan, MakeLoss make_loss,
                      TrainingState& state);

  /// Adds to the state's gradient, and returns this rank's share of the loss, on the device.
  at::Tensor accumulate(std::span<const Sample> batch, int64_t step) {
    return accumulate(batch, step, shape_);
  }

  /// The loss that a step on `samples` would report. Nothing changes.
  double loss_on(std::span<const Sample> samples);

  /// Throws unless overlapped and serial communication give the same gradient for `sample`. A race
  /// between streams would otherwise corrupt a run silently. It leaves the state as it was, and
  /// overlap on.
  void check_overlap(const Sample& sample);

 private:
  at::Tensor accumulate(std::span<const Sample> batch, int64_t step, BatchShape shape);
  /// This rank's share of the loss, as the sum of `run(micro_batch, options, index, is_last)`.
  template <typename Run>
  at::Tensor over_micro_batches(std::span<const Sample> batch, BatchShape shape, Run run);

  int64_t seed_;
  MemoryPlan plan_;
  BatchShape shape_;
  MakeLoss make_loss_;
  TrainingState& state_;
  distributed::Group& group_;
  Decoder decoder_;
  std::vector<BlockAmax> amax_;
};

}  // namespace endprompt
