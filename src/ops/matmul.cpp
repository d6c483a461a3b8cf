#include "endprompt/ops/matmul.h"

#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/profile.h"
#include "ops/cpu/gemm.h"
#include "ops/cpu/thin.h"

namespace endprompt::ops {
namespace {

void multiply(at::Tensor out, const at::Tensor& a, const at::Tensor& b, bool accumulate) {
  TORCH_CHECK(a.size(1) == b.size(0) && out.size(0) == a.size(0) && out.size(1) == b.size(1),
              "cannot multiply ", a.sizes(), " by ", b.sizes(), " into ", out.sizes());
  const auto matrix = [](const at::Tensor& x) {
    return cpu::Matrix{x.data_ptr<float>(), x.size(0), x.size(1), x.stride(0), x.stride(1)};
  };
  const bool mixed = out.scalar_type() != a.scalar_type();
  if (mixed && a.is_cpu()) {  // The mixed-type product exists on CUDA only.
    const auto widened = [](const at::Tensor& x) {
      return x.stride(1) == 1 ? convert(x, at::kFloat) : convert(x.t(), at::kFloat).t();
    };
    return multiply(out, widened(a), widened(b), accumulate);
  }

  const Profile::Span span("matmul");
  const bool cpu_fp32 = a.is_cpu() && a.scalar_type() == at::kFloat;
  if (cpu_fp32 && a.size(0) <= cpu::kThinRows && a.stride(1) == 1 && b.stride(0) == 1) {
    cpu::thin_gemm(matrix(out), matrix(a), matrix(b), accumulate);
  } else if (cpu_fp32 && cpu::prefers_blocked_gemm()) {
    cpu::blocked_gemm(matrix(out), matrix(a), matrix(b), accumulate);
  } else if (mixed) {
    accumulate ? at::addmm_out(out, out, a, b, at::kFloat) : at::mm_out(out, a, b, at::kFloat);
  } else {
    accumulate ? at::addmm_out(out, out, a, b) : at::mm_out(out, a, b);
  }
}

}  // namespace

at::Tensor matmul(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor out = empty({a.size(0), b.size(1)}, a.options());
  multiply(out, a, b, /*accumulate=*/false);
  return out;
}

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  at::Tensor out = empty({x.size(0), weight.size(0)}, x.options());
  if (bias.defined()) out.copy_(bias);
  multiply(out, x, weight.t(), /*accumulate=*/bias.defined());
  return out;
}

void matmul_into(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b) {
  multiply(out, a, b, /*accumulate=*/false);
}

void matmul_add(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b) {
  multiply(out, a, b, /*accumulate=*/true);
}

}  // namespace endprompt::ops
