#include "endprompt/ops/projection.h"

#include <ATen/ops/_scaled_mm.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/matmul.h"
#include "endprompt/ops/profile.h"

namespace endprompt::ops {
namespace {

/// out = a b^T, for row-major a and b. The CPU would take more, so CUDA's demands are checked here.
Tensor scaled_product(Tensor out, const Tensor& a, const Tensor& a_scale, const Tensor& b,
                      const Tensor& b_scale, const std::optional<Tensor>& bias = {}) {
  TORCH_CHECK(a.is_contiguous() && b.is_contiguous() && out.is_contiguous() &&
              a.size(1) % 16 == 0 && b.size(0) % 16 == 0 &&
              (a.scalar_type() == at::kFloat8_e4m3fn || b.scalar_type() == at::kFloat8_e4m3fn) &&
              (!bias || out.scalar_type() == at::kBFloat16));
  const Profile::Span span("matmul");
  return at::_scaled_mm_out(out, a, b.t(), a_scale, b_scale, bias, /*scale_result=*/{},
                            out.scalar_type(), /*use_fast_accum=*/false);
}

}  // namespace

Tensor Projection::forward(const Operand& x, const Tensor& bias) const {
  if (!fp8_) return linear(x.values, weight_, bias);
  const Fp8 input = quantize(x.values, x.amax, {.by_row = true});
  const Fp8 weight = quantize(weight_, {}, {.by_row = true});
  return scaled_product(empty({x.values.size(0), weight_.size(0)}, weight_.options()), input.by_row,
                        input.scale, weight.by_row, weight.scale,
                        bias.defined() ? std::optional(bias) : std::nullopt);
}

Tensor Projection::backward(const Operand& gradient) {
  if (!fp8_) return ops::matmul(gradient_ = gradient.values, weight_);
  gradient_fp8_ = quantize(gradient.values, gradient.amax,
                           {.by_row = true, .by_column = true, .wide_range = true});
  const Fp8 weight = quantize(weight_, {}, {.by_column = true});
  return scaled_product(empty({gradient.values.size(0), weight_.size(1)}, weight_.options()),
                        std::exchange(gradient_fp8_.by_row, {}), gradient_fp8_.scale,
                        weight.by_column, weight.scale);
}

void Projection::add_weight_gradient(const Tensor& total, bool blank, const Tensor& x) {
  if (!fp8_) return (blank ? matmul_into : matmul_add)(total, std::exchange(gradient_, {}).t(), x);
  const Fp8 gradient = std::exchange(gradient_fp8_, {});
  const Fp8 input = quantize(x, {}, {.by_column = true});
  const Tensor product =
      scaled_product(blank ? total : empty(total.sizes(), total.options()), gradient.by_column,
                     gradient.scale, input.by_column, input.scale);
  if (!blank) accumulate(total, product, {});
}

}  // namespace endprompt::ops
