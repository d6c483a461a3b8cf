// The fused operators. Each runs on the device of its tensors, in fp32 or bf16, computes in fp32,
// and has a reference in reference.h that states its meaning.
//
// "Rows" are a contiguous [tokens, width], or [tokens, heads, width] with any stride between
// tokens.

#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace endprompt::ops {

using Tensor = at::Tensor;

/// RMSNorm of rows `x`; the result is contiguous. A `residual` is first added to `x`, in place.
Tensor rms_norm(const Tensor& x, const Tensor& weight, double epsilon, const Tensor& residual = {});

struct RmsNormBackward {
  Tensor gradient;         ///< Rows. Of the output on entry, and of `x` on return.
  Tensor weight_gradient;  ///< Optional: fp32 [width]; added to.
  Tensor bypass = {};      ///< Optional: a gradient that reaches `x` by the residual path.
  Tensor output = {};      ///< Optional: receives the forward result, which then need not be kept.
  Tensor amax = {};        ///< Optional: fp32 [rows]; the largest magnitude in each new row.
};
void rms_norm_backward(const Tensor& x, const Tensor& weight, double epsilon,
                       const RmsNormBackward& io);

/// Each token's RoPE angles, as fp32 [tokens, head size / 2].
struct Rotation {
  Tensor cos;
  Tensor sin;
};

/// Rotates rows [tokens, heads, head size] into `out`, which may be `x`.
void rotate(const Tensor& x, const Rotation& rotation, const Tensor& out);
void rotate_backward(const Tensor& gradient, const Rotation& rotation, const Tensor& out);

/// silu(gate) * up, from [tokens, gate | up].
Tensor swiglu(const Tensor& gate_up);
/// In place: `gate_up` becomes its own gradient, and `gradient`, the output's, becomes the output.
void swiglu_backward(const Tensor& gate_up, const Tensor& gradient);

/// Writes weight * negative log-likelihood to `losses`, and turns `logits` [tokens, vocabulary]
/// into its gradient. `targets` is int64, and `weights` and `losses` are fp32, all [tokens].
void cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& weights,
                   const Tensor& losses);

/// The same for weight * KL(teacher || student), where `logits` are the student's.
void kl_divergence(const Tensor& logits, const Tensor& teacher_logits, const Tensor& weights,
                   const Tensor& losses);

/// An fp64 scalar.
Tensor sum_of_squares(const Tensor& flat);

/// Decides how bf16 state is rounded, which is stochastically. fp32 state ignores it.
struct RoundingKey {
  uint64_t key = 0;
  int64_t first_index = 0;  ///< Of this tensor's first element, among all that share the key.
};

/// total += addend, for flat tensors. `addend` is fp32.
void accumulate(const Tensor& total, const Tensor& addend, RoundingKey rounding);

/// Flat tensors of one size. The moments have the weights' dtype.
struct AdamWState {
  Tensor weights;
  Tensor gradient;      ///< In the weights' dtype, or fp32.
  Tensor first_moment;  ///< Both may be from `host_zeros`.
  Tensor second_moment;
  Tensor working_copy = {};  ///< Optional: the weights in bf16.
};

struct AdamWStep {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr double kEpsilon = 1e-8;

  int64_t count = 1;  ///< Of updates so far, this one included.
  double learning_rate = 0;
  double weight_decay = 0;
  double max_norm = 0;   ///< 0 turns clipping off.
  Tensor gradient_norm;  ///< fp32 scalar, over the whole model. It stays on the device.
  RoundingKey rounding = {};
};

/// Clips the gradient, updates the state and clears the gradient. If the norm is not finite, it
/// only clears the gradient.
void adamw(const AdamWState& state, const AdamWStep& step);

}  // namespace endprompt::ops
