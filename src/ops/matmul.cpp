#include "endprompt/ops/matmul.h"

#include <ATen/Version.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/profile.h"
#include "ops/cpu/gemm.h"
#include "ops/cpu/thin.h"

namespace endprompt::ops {
namespace {

void multiply(at::Tensor out, const at::Tensor& a, const at::Tensor& b, bool accumulate);

/// In fp32, and row-major or transposed as before.
at::Tensor widened(const at::Tensor& x) {
  return x.stride(1) == 1 ? convert(x, at::kFloat) : convert(x.t(), at::kFloat).t();
}

/// Without these instructions, LibTorch multiplies bf16 matrices in a scalar loop or emulates them.
bool cpu_multiplies_bf16() {
  static const bool native =
      at::get_cpu_capability() == "AVX512" && __builtin_cpu_supports("avx512bf16");
  return native;
}

/// A bf16 product through fp32 tiles, which take the same few megabytes whatever the sizes.
void multiply_widened(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                      bool accumulate) {
  constexpr int64_t kTile = 1024;
  for (int64_t top = 0; top < out.size(0); top += kTile) {
    for (int64_t left = 0; left < out.size(1); left += kTile) {
      const auto tile = [](const at::Tensor& x, int64_t row, int64_t column) {
        return x.slice(0, row, row + kTile).slice(1, column, column + kTile);
      };
      const at::Tensor sum = widened(tile(out, top, left));
      for (int64_t depth = 0; depth < a.size(1); depth += kTile)
        multiply(sum, widened(tile(a, top, depth)), widened(tile(b, depth, left)),
                 accumulate || depth > 0);
      tile(out, top, left).copy_(sum);
    }
  }
}

void multiply(at::Tensor out, const at::Tensor& a, const at::Tensor& b, bool accumulate) {
  TORCH_CHECK(a.size(1) == b.size(0) && out.size(0) == a.size(0) && out.size(1) == b.size(1),
              "cannot multiply ", a.sizes(), " by ", b.sizes(), " into ", out.sizes());
  const auto matrix = [](const at::Tensor& x) {
    return cpu::Matrix{x.data_ptr<float>(), x.size(0), x.size(1), x.stride(0), x.stride(1)};
  };
  const bool mixed = out.scalar_type() != a.scalar_type();
  // The mixed-type product exists on CUDA only.
  if (mixed && a.is_cpu()) return multiply(out, widened(a), widened(b), accumulate);
  const bool thin = a.size(0) <= cpu::kThinRows && a.stride(1) == 1 && b.stride(0) == 1;
  if (a.is_cpu() && a.scalar_type() == at::kBFloat16 && !thin && !cpu_multiplies_bf16())
    return multiply_widened(out, a, b, accumulate);

  const Profile::Span span("matmul");
  const bool cpu_fp32 = a.is_cpu() && a.scalar_type() == at::kFloat;
  if (cpu_fp32 && thin) {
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
