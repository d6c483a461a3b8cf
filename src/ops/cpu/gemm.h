#pragma once

#include "ops/cpu/tile.h"

namespace endprompt::ops::cpu {

/// MKL, which ATen calls for fp32, keeps its best kernels for Intel processors.
bool prefers_blocked_gemm();

/// c = a b, or c += a b, on all cores, for a row-major `c`. Each element is summed in the same
/// order however many cores there are.
void blocked_gemm(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate);

}  // namespace endprompt::ops::cpu
