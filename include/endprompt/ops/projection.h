#pragma once

#include "endprompt/ops/fp8.h"

namespace endprompt::ops {

/// A matrix on its way into a product. The kernel that wrote it may have saved fp8 some work.
struct Operand {
  Tensor values;
  Tensor amax = {};  ///< Of each row.
  Fp8 fp8 = {};      ///< In place of the other two.
};

/// The amax of one projection's operands.
struct ProjectionAmax {
  Tensor weight;    ///< Measured on first use. Whoever changes the weight must clear it.
  Tensor input;     ///< Left by the forward pass for the backward, and as the next one's guess.
  Tensor gradient;  ///< The next guess, where a kernel writes the gradient in fp8.
};

/// y = x weight^T + bias, and its backward.
///
/// With `fp8`, activations and weights are multiplied in e4m3, and gradients in e5m2.
class Projection {
 public:
  Projection(Tensor weight, ProjectionAmax* fp8) : weight_(std::move(weight)), fp8_(fp8) {}

  Tensor forward(const Tensor& x, const Tensor& bias = {}) const;
  /// The same, where x is the result of `rms_norm` or `swiglu`.
  Tensor forward_after_norm(const Tensor& x, const Tensor& norm, double epsilon,
                            const Tensor& residual, const Tensor& bias = {}) const;
  Tensor forward_after_swiglu(const Tensor& gate_up) const;

  /// The gradient of x, from that of y.
  Tensor backward(const Operand& gradient, bool weight_trains);
  /// Then the gradient of the weight: it is added to the fp32 `total`, or replaces a `blank` one.
  /// It comes second because x is recomputed by the kernel that takes the first result.
  void add_weight_gradient(const Tensor& total, bool blank, const Operand& x);

 private:
  Fp8 quantized_weight(Fp8Layout layout) const;
  Tensor forward_in_fp8(const Fp8& x, const Tensor& bias) const;

  Tensor weight_;
  ProjectionAmax* fp8_;
  Tensor gradient_;
  Fp8 gradient_fp8_;
};

}  // namespace endprompt::ops
