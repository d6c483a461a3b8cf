#pragma once

#include <cstdint>
#include <variant>

#include "ops/kernels/adamw.h"
#include "ops/kernels/cross_entropy.h"
#include "ops/kernels/kl_divergence.h"
#include "ops/kernels/quantize.h"
#include "ops/kernels/rms_norm.h"
#include "ops/kernels/rope.h"
#include "ops/kernels/swiglu.h"

struct CUstream_st;

namespace endprompt::ops {

template <template <typename> class... Kernels>
using InBothTypes = std::variant<Kernels<float>..., Kernels<Bf16>..., kernels::AdamW<float, float>,
                                 kernels::AdamW<Bf16, Bf16>, kernels::AdamW<Bf16, float>>;

/// Every kernel. Each is called as `kernel(row, team)`, and both backends compile all of them.
using Kernel = InBothTypes<kernels::RmsNorm, kernels::RmsNormBackward, kernels::Rotate,
                           kernels::Swiglu, kernels::SwigluBackward, kernels::SwigluBackwardToFp8,
                           kernels::CrossEntropy, kernels::KlDivergence, kernels::SumOfSquares,
                           kernels::Accumulate, kernels::RowAmax, kernels::Quantize>;

struct Grid {
  int64_t rows;
  int64_t width;  ///< How many elements a team covers in one pass, for sizing teams and tasks.
};

namespace cpu {
void launch(const Kernel& kernel, Grid grid);
}

namespace cuda {
void launch(const Kernel& kernel, Grid grid, CUstream_st* stream);
}

}  // namespace endprompt::ops
