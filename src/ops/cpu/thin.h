// Decoding multiplies a few rows by matrices that it reads once, so it is bound by memory, and
// packing those matrices would cost more than the arithmetic.

#pragma once

#include "ops/cpu/attention.h"

namespace endprompt::ops::cpu {

inline constexpr int64_t kThinRows = 12;

/// c = a b, or c += a b, for a row-major `a` of up to kThinRows rows and a column-major `b`. A
/// row's result does not depend on the other rows.
void thin_gemm(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate);

/// Attention for one sample's last token.
void attend_last_token(const Attention& problem);

}  // namespace endprompt::ops::cpu
