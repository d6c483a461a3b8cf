#include "endprompt/ops/reference.h"

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/repeat_interleave.h>

namespace endprompt::ops::reference {

Tensor rms_norm(const Tensor& x, const Tensor& weight, double epsilon) {
  return x * (x.square().mean(-1, /*keepdim=*/true) + epsilon).rsqrt() * weight;
}

Tensor rotate(const Tensor& x, const Rotation& rotation) {
  const auto halves = x.chunk(2, -1);
  const Tensor cos = rotation.cos.unsqueeze(1);
  const Tensor sin = rotation.sin.unsqueeze(1);
  return at::cat({halves[0] * cos - halves[1] * sin, halves[1] * cos + halves[0] * sin}, -1);
}

Tensor swiglu(const Tensor& gate_up) {
  const auto halves = gate_up.chunk(2, -1);
  return halves[0] * halves[0].sigmoid() * halves[1];
}

Tensor attention(const Qkv& inputs, std::span<const Segments> segments, const Tensor& bias) {
  const int64_t heads = inputs.q.size(2);
  const auto by_head = [&](const Tensor& x) {
    return x.repeat_interleave(heads / x.size(2), 2).transpose(1, 2);
  };
  const Tensor scores =
      by_head(inputs.q).matmul(by_head(inputs.k).mT()) / std::sqrt(double(inputs.q.size(3)));
  const Tensor hidden =
      scores.new_ones(scores.sizes(), at::kBool).triu(scores.size(3) - scores.size(2) + 1);
  for (int64_t head = 0; head < heads && !segments.empty(); ++head) {
    const Tensor& offsets = (head < heads / 2 ? segments.front() : segments.back()).offsets;
    const std::optional<int64_t> tokens = scores.size(0) * scores.size(2);  // Spares a wait.
    const Tensor owner =
        at::repeat_interleave(offsets.diff(), tokens).view({scores.size(0), -1, 1});
    hidden.select(1, head).logical_or_(owner != owner.mT());
  }
  return (bias.defined() ? scores + bias : scores)
      .masked_fill(hidden, -INFINITY)
      .softmax(-1)
      .matmul(by_head(inputs.v))
      .transpose(1, 2);
}

Tensor amplification_bias(const Tensor& documents, double factor) {
  const Tensor apart = documents.unsqueeze(2) != documents.unsqueeze(1);
  apart.select(2, 0).fill_(false);
  return apart.unsqueeze(1).to(at::kDouble) * std::log(factor);
}

Tensor kl_divergence(const Tensor& logits, const Tensor& teacher_logits, const Tensor& weights) {
  const Tensor log_p = teacher_logits.log_softmax(-1);
  return ((log_p.exp() * (log_p - logits.log_softmax(-1))).sum(-1) * weights).sum();
}

Tensor head_loss(const Tensor& hidden, const Tensor& head, const Tensor& targets,
                 const Tensor& weights) {
  const Tensor log_probabilities = hidden.mm(head.t()).log_softmax(-1);
  return -(log_probabilities.gather(1, targets.unsqueeze(1)).squeeze(1) * weights).sum();
}

Tensor round_to_fp8(const Tensor& x, c10::ScalarType format) {
  const bool wide_range = format == at::kFloat8_e5m2;
  const int octaves = wide_range ? 4 : 1;
  const double least = x.abs().max().item<double>() / (wide_range ? 57344 : 448);
  const double scale = std::exp2(std::ceil(std::log2(least) / octaves) * octaves);
  return (x.to(at::kFloat) / scale).to(format).to(at::kDouble) * scale;
}

AdamWState adamw(const AdamWState& state, const AdamWStep& step) {
  constexpr double kBeta1 = AdamWStep::kBeta1;
  constexpr double kBeta2 = AdamWStep::kBeta2;
  Tensor g = state.gradient;
  if (step.max_norm > 0) g = g * (step.max_norm / (step.gradient_norm + 1e-6)).clamp_max(1);
  const Tensor m = kBeta1 * state.first_moment + (1 - kBeta1) * g;
  const Tensor v = kBeta2 * state.second_moment + (1 - kBeta2) * g * g;
  const Tensor direction = m / (1 - std::pow(kBeta1, step.count)) /
                           ((v / (1 - std::pow(kBeta2, step.count))).sqrt() + AdamWStep::kEpsilon);
  const Tensor w =
      state.weights - step.learning_rate * (direction + step.weight_decay * state.weights);
  return {w, g * 0, m, v, w};
}

}  // namespace endprompt::ops::reference
