#include "ops/judging.h"

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <torch/csrc/autograd/autograd.h>

namespace endprompt::ops {

double relative_error(const Tensor& actual, const Tensor& expected) {
  TORCH_CHECK(actual.sizes() == expected.sizes(), actual.sizes(), " against ", expected.sizes());
  // On the host: a device that computes nothing would find no difference.
  const Tensor exact = expected.detach().to(at::kCPU, at::kDouble);
  const Tensor difference = (actual.detach().to(exact.options()) - exact).abs().max();
  return (difference / exact.abs().max()).item<double>();
}

double worst_row_error(const Tensor& actual, const Tensor& expected, int64_t neighbours) {
  constexpr int64_t kFewestInAScale = 32;  // Fewer elements can all be small by chance.
  TORCH_CHECK(actual.sizes() == expected.sizes(), actual.sizes(), " against ", expected.sizes());
  const int64_t width = expected.dim() == 0 ? 1 : expected.size(-1);
  const auto rows = [&](const Tensor& x) {
    return x.detach().to(at::kCPU, at::kDouble).reshape({-1, width});
  };
  const Tensor exact = rows(expected);
  const Tensor difference = rows(actual).sub(exact).abs_().amax(1);
  const int64_t reach = std::max(neighbours, (kFewestInAScale - 1) / width);
  const Tensor scale =
      at::constant_pad_nd(exact.abs().amax(1), {reach, reach}).unfold(0, 2 * reach + 1, 1).amax(1);
  // A row that should be zero, and is, has no error. A device that gives only zeros does not pass.
  return difference.div(scale)
      .masked_fill(difference.eq(0).logical_and(scale.max().gt(0)), 0)
      .max()
      .item<double>();
}

std::vector<Tensor> gradients(const Tensor& output, const Tensor& incoming,
                              const std::vector<Tensor>& leaves) {
  return torch::autograd::grad({output}, leaves, {incoming.to(at::kDouble)});
}

// A bf16 rounding errs by up to 2^-8. In fp32 the error is that of sums of some thousand terms,
// each rounded at 2^-24, for which 2^-17 leaves a margin.
Comparison judge_pairs(std::string op, Tolerance tolerance, const Pairs& pairs) {
  Comparison result{std::move(op), 0,
                    std::ldexp(tolerance.roundings, tolerance.dtype == at::kFloat ? -17 : -8)};
  for (const auto& [actual, expected] : pairs) {
    // Attention's row is a token's heads.
    const auto rows = [](const Tensor& x) { return x.dim() == 4 ? x.flatten(2) : x; };
    const double error = worst_row_error(rows(actual), rows(expected), tolerance.neighbours);
    if (std::isnan(error) || error > result.error) result.error = error;
  }
  return result;
}

}  // namespace endprompt::ops
