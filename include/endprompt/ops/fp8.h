// Matrices in fp8. Both of their sizes are multiples of 16, and each is scaled for its own amax:
// its largest magnitude, as an fp32 scalar.

#pragma once

#include "endprompt/ops/fused.h"

namespace endprompt::ops {

/// A matrix as fp8 values times one fp32 scalar.
struct Fp8 {
  Tensor by_row;
  Tensor by_column;  ///< The transpose, contiguous.
  Tensor scale;
};

struct Fp8Layout {
  bool by_row = false;
  bool by_column = false;
  bool wide_range = false;  ///< e5m2 rather than e4m3.
};

/// Each row's amax, for a matrix whose kernel did not leave them.
Tensor row_amax(const Tensor& x);

Fp8 quantize(const Tensor& x, const Tensor& amax, Fp8Layout layout);

// The operators below write fp8 without a pass through bf16. On entry `amax` is a guess, such as
// the last micro-batch's, or undefined; on return it is the result's own. If the two call for
// different scales, the device writes the result again. So a guess changes the time, never a bit.

/// In e4m3, by row.
Fp8 rms_norm_to_fp8(const Tensor& x, const Tensor& weight, double epsilon, const Tensor& residual,
                    Tensor& amax);
Fp8 swiglu_to_fp8(const Tensor& gate_up, Tensor& amax);

struct SwigluBackwardFp8 {
  Fp8 gradient;  ///< Of `gate_up`: in e5m2 by row, and by column if weights train.
  Fp8 output;    ///< The forward result, if weights train: in e4m3 by column.
};
/// `output_amax` is what `swiglu_to_fp8` left.
SwigluBackwardFp8 swiglu_backward_to_fp8(const Tensor& gate_up, const Tensor& gradient,
                                         const Tensor& output_amax, bool weights_train,
                                         Tensor& amax);

}  // namespace endprompt::ops
