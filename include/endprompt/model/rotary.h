#pragma once

#include "endprompt/hf/rope.h"
#include "endprompt/ops/fused.h"

namespace endprompt {

/// Turns explicit position ids into RoPE angles.
class Rotary {
 public:
  Rotary(const hf::Rope& rope, int64_t head_dim, c10::Device device, double logit_gain = 1);

  /// `positions` is int64 [tokens].
  ops::Rotation angles(const at::Tensor& positions) const;

  /// In radians for each position.
  double highest_frequency() const { return frequencies_.max().item<double>(); }

 private:
  at::Tensor frequencies_;
  double gain_;
};

}  // namespace endprompt
