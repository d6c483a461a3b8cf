// What the checks of the operators share.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "endprompt/ops/fused.h"
#include "endprompt/ops/self_check.h"

namespace endprompt::ops {

inline constexpr double kEpsilon = 1e-5;

/// An fp64 copy for autograd to differentiate by.
inline Tensor leaf(const Tensor& x) { return x.to(at::kDouble).requires_grad_(); }

std::vector<Tensor> gradients(const Tensor& output, const Tensor& incoming,
                              const std::vector<Tensor>& leaves);

/// Actual results, each with the expected one.
using Pairs = std::vector<std::pair<Tensor, Tensor>>;

struct Tolerance {
  c10::ScalarType dtype;
  int roundings;           ///< How often a value is rounded to that on its way to a result.
  int64_t neighbours = 0;  ///< As in `worst_row_error`.
};

Comparison judge_pairs(std::string op, Tolerance tolerance, const Pairs& pairs);

/// A first query sees one key, so its gradient is zero but for rounding.
inline constexpr int64_t kAttentionNeighbours = 2;
/// Two distributions can all but agree.
inline constexpr int64_t kDivergenceNeighbours = 1;

}  // namespace endprompt::ops
