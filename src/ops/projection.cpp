#include "endprompt/ops/projection.h"

#include <ATen/ops/_scaled_mm.h>

#include "endprompt/base/process.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/matmul.h"
#include "endprompt/ops/profile.h"
#include "ops/cuda/runtime.h"
#include "ops/cuda/scaled_product.h"

namespace endprompt::ops {
namespace {

Tensor amax_of(const Operand& x) { return (x.amax.defined() ? x.amax : row_amax(x.values)).max(); }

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

/// total += gradient^T input
void add_scaled_product(const Tensor& total, const Fp8& gradient, const Fp8& input) {
  if constexpr (cuda::kCompiled) {
    if (total.is_cuda()) {
      static const auto add = reinterpret_cast<decltype(&cuda::endprompt_add_scaled_product)>(
          load_function("libendprompt_cublas.so", "endprompt_add_scaled_product"));
      const Profile::Span span("matmul");
      const Tensor workspace =
          empty({cuda::ScaledProduct::kWorkspaceBytes}, total.options().dtype(at::kByte));
      return add(
          {total.data_ptr<float>(), gradient.by_column.data_ptr(), gradient.scale.data_ptr<float>(),
           input.by_column.data_ptr(), input.scale.data_ptr<float>(), total.size(0), total.size(1),
           input.by_column.size(1), workspace.data_ptr()},
          cuda::current_stream());
    }
  }
  total.add_(scaled_product(empty(total.sizes(), total.options()), gradient.by_column,
                            gradient.scale, input.by_column, input.scale));
}

}  // namespace

Fp8 Projection::quantized_weight(Fp8Layout layout) const {
  if (!fp8_->weight.defined()) fp8_->weight = amax_of({weight_});
  return quantize(weight_, fp8_->weight, layout);
}

Tensor Projection::forward_in_fp8(const Fp8& x, const Tensor& bias) const {
  const Fp8 weight = quantized_weight({.by_row = true});
  return scaled_product(empty({x.by_row.size(0), weight_.size(0)}, weight_.options()), x.by_row,
                        x.scale, weight.by_row, weight.scale,
                        bias.defined() ? std::optional(bias) : std::nullopt);
}

Tensor Projection::forward(const Tensor& x, const Tensor& bias) const {
  if (fp8_ == nullptr) return linear(x, weight_, bias);
  fp8_->input = amax_of({x});
  return forward_in_fp8(quantize(x, fp8_->input, {.by_row = true}), bias);
}

Tensor Projection::forward_after_norm(const Tensor& x, const Tensor& norm, double epsilon,
                                      const Tensor& residual, const Tensor& bias) const {
  if (fp8_ == nullptr) return forward(rms_norm(x, norm, epsilon, residual), bias);
  return forward_in_fp8(rms_norm_to_fp8(x, norm, epsilon, residual, fp8_->input), bias);
}

Tensor Projection::forward_after_swiglu(const Tensor& gate_up) const {
  if (fp8_ == nullptr) return forward(swiglu(gate_up));
  return forward_in_fp8(swiglu_to_fp8(gate_up, fp8_->input), {});
}

Tensor Projection::backward(const Operand& gradient, bool weight_trains) {
  if (fp8_ == nullptr) return ops::matmul(gradient_ = gradient.values, weight_);
  gradient_fp8_ = !gradient.values.defined()
                      ? gradient.fp8
                      : quantize(gradient.values, amax_of(gradient),
                                 {.by_row = true, .by_column = weight_trains, .wide_range = true});
  const Tensor by_row = std::exchange(gradient_fp8_.by_row, {});
  const Fp8 weight = quantized_weight({.by_column = true});
  return scaled_product(empty({by_row.size(0), weight_.size(1)}, weight_.options()), by_row,
                        gradient_fp8_.scale, weight.by_column, weight.scale);
}

void Projection::add_weight_gradient(const Tensor& total, bool blank, const Operand& x) {
  if (fp8_ == nullptr)
    return (blank ? matmul_into : matmul_add)(total, std::exchange(gradient_, {}).t(), x.values);
  const Fp8 gradient = std::exchange(gradient_fp8_, {});
  const Fp8 input =
      x.values.defined() ? quantize(x.values, fp8_->input, {.by_column = true}) : x.fp8;
  if (blank) {
    scaled_product(total, gradient.by_column, gradient.scale, input.by_column, input.scale);
  } else {
    add_scaled_product(total, gradient, input);
  }
}

}  // namespace endprompt::ops
