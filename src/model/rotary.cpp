// One ulp in a frequency is a hundredth of a radian at position 131,071. The frequencies and angles
// are therefore computed in fp32 and in transformers' order of operations: more precise ones would
// not be those that the exported model is served with.

#include "endprompt/model/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/where.h>

namespace endprompt {
namespace {

using at::Tensor;
constexpr double kTurn = 2 * std::numbers::pi;

/// Blends by pair index, between the pairs that turn beta_fast and beta_slow times in the window.
Tensor yarn(const hf::Rope& rope, const Tensor& periods) {
  const auto pairs = static_cast<double>(periods.numel());
  const auto pair_turning = [&](double turns) {
    return pairs * std::log(double(rope.original_window) / (turns * kTurn)) / std::log(rope.theta);
  };
  double low = pair_turning(rope.beta_fast);
  double high = pair_turning(rope.beta_slow);
  low = std::max(rope.truncate ? std::floor(low) : low, 0.0);
  high = std::min(rope.truncate ? std::ceil(high) : high, 2 * pairs - 1);
  if (low == high) high += 0.001;
  const Tensor kept = 1 - ((at::arange(pairs, at::kFloat) - low) / (high - low)).clamp(0, 1);
  return (periods * rope.factor).reciprocal() * (1 - kept) + periods.reciprocal() * kept;
}

/// Blends by how many times each pair turns in the original window.
Tensor llama3(const hf::Rope& rope, const Tensor& base) {
  const auto window = static_cast<double>(rope.original_window);
  const Tensor wavelengths = base.reciprocal() * kTurn;
  const Tensor kept = (wavelengths.reciprocal() * window - rope.low_freq_factor) /
                      (rope.high_freq_factor - rope.low_freq_factor);
  const Tensor blended = (1 - kept) * base / rope.factor + kept * base;
  return at::where(wavelengths > window / rope.low_freq_factor, base / rope.factor,
                   at::where(wavelengths < window / rope.high_freq_factor, base, blended));
}

Tensor frequencies(const hf::Rope& rope, int64_t head_dim) {
  const Tensor periods = at::pow(rope.theta, at::arange(0, head_dim, 2, at::kFloat) / head_dim);
  if (rope.scaling == hf::Rope::Scaling::kYarn) return yarn(rope, periods);
  if (rope.scaling == hf::Rope::Scaling::kLlama3) return llama3(rope, periods.reciprocal());
  return periods.reciprocal() / rope.factor;
}

}  // namespace

Rotary::Rotary(const hf::Rope& rope, int64_t head_dim, c10::Device device, double logit_gain)
    : frequencies_(frequencies(rope, head_dim).to(device)),
      gain_(rope.gain() * std::sqrt(logit_gain)) {}

ops::Rotation Rotary::angles(const Tensor& positions) const {
  const Tensor radians = positions.to(at::kFloat).outer(frequencies_);
  return {radians.cos().mul_(gain_), radians.sin().mul_(gain_)};
}

}  // namespace endprompt
