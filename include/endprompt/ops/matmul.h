#pragma once

#include <ATen/core/Tensor.h>

namespace endprompt::ops {

// The operands are matrices of one dtype, row-major or transposed. `out` may be fp32 where they are
// bf16; the product is then never rounded.

at::Tensor matmul(const at::Tensor& a, const at::Tensor& b);

/// x weight^T + bias
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias = {});

/// out = a b
void matmul_into(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b);

/// out += a b
void matmul_add(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b);

}  // namespace endprompt::ops
