#pragma once

#include "endprompt/ops/fused.h"

namespace endprompt::ops {

/// A matrix on its way into a product. The kernel that wrote it may have left its rows' amax,
/// which saves fp8 a pass over it.
struct Operand {
  Tensor values;
  Tensor amax = {};
};

/// The largest magnitudes that one projection's operands have in fp8, as fp32 scalars.
struct ProjectionAmax {
  Tensor weight;  ///< Measured on first use. Whoever changes the weight must clear it.
  Tensor input;   ///< Left by the forward pass for the backward.
};

/// y = x weight^T + bias, and its backward.
///
/// With `fp8`, every operand is scaled by its own largest magnitude as it is now, with no history,
/// so nothing can overflow: activations and weights to e4m3, gradients to e5m2.
class Projection {
 public:
  Projection(Tensor weight, ProjectionAmax* fp8) : weight_(std::move(weight)), fp8_(fp8) {}

  Tensor forward(const Operand& x, const Tensor& bias = {}) const;

  /// The gradient of x, from that of y.
  Tensor backward(const Operand& gradient, bool weight_trains);
  /// Then the gradient of the weight: it is added to the fp32 `total`, or replaces a `blank` one.
  /// It comes second because x is recomputed by the kernel that takes the first result.
  void add_weight_gradient(const Tensor& total, bool blank, const Tensor& x);

 private:
  Fp8 quantized_weight(Fp8Layout layout) const;

  Tensor weight_;
  ProjectionAmax* fp8_;
  Tensor gradient_;
  Fp8 gradient_fp8_;
};

}  // namespace endprompt::ops
