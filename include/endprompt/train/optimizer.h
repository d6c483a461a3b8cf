#pragma once

#include "endprompt/train/training_state.h"

namespace endprompt {

struct StepResult {
  double loss;
  double gradient_norm;  ///< Before clipping.
  bool applied;          ///< False if either was not finite; only the gradient is cleared then.
};

/// Clips the accumulated gradient, applies AdamW and clears the gradient, on all ranks together.
/// `loss` is this rank's share of the step's, and `progress` is from before the step.
StepResult optimizer_step(TrainingState& state, const at::Tensor& loss, const RunSpec& spec,
                          const Progress& progress, double learning_rate);

}  // namespace endprompt
