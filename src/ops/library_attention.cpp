#include "ops/library_attention.h"

#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

namespace endprompt::ops {
namespace {

using at::Tensor;

Tensor by_head(const Tensor& x) { return x.transpose(1, 2); }
Tensor by_token(const Tensor& x) { return x.transpose(1, 2).contiguous(); }

/// Of inputs laid out by head. Without a mask it is causal.
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v,
              const std::optional<Tensor>& mask) {
  // CUDA's only kernel with linear memory for fp32, or for a mask, does not take grouped heads.
  const int64_t group = q.size(1) / k.size(1);
  const bool repeat = group > 1 && (q.scalar_type() == at::kFloat || mask);
  const auto spread = [&](const Tensor& x) { return repeat ? x.repeat_interleave(group, 1) : x; };
  return at::scaled_dot_product_attention(q, spread(k), spread(v), mask, /*dropout_p=*/0,
                                          /*is_causal=*/!mask,
                                          /*scale=*/{}, /*enable_gqa=*/group > 1 && !repeat);
}

/// Runs `kernel(q, k, v)`, and remembers in a small autograd graph which backward goes with it.
template <typename Kernel>
Attended recorded(const Qkv& inputs, Kernel kernel) {
  const c10::AutoGradMode recording(true);
  std::vector<Tensor> leaves;
  for (const Tensor& input : {inputs.q, inputs.k, inputs.v})
    leaves.push_back(input.variable_data().requires_grad_());
  const Tensor result = kernel(leaves[0], leaves[1], leaves[2]);
  return {result.detach().contiguous(), [=](const Tensor& gradient) {
            const auto grads = torch::autograd::grad({result}, leaves, {gradient.contiguous()});
            return Qkv{grads[0].contiguous(), grads[1].contiguous(), grads[2].contiguous()};
          }};
}

}  // namespace

/// LibTorch picks the kernel: cuDNN on an H100, and flash on an A100.
Attended library_attention(const Qkv& inputs) {
  return recorded(inputs, [](const Tensor& q, const Tensor& k, const Tensor& v) {
    return attend(by_head(q), by_head(k), by_head(v), std::nullopt).transpose(1, 2);
  });
}

bool flash_takes(const Tensor& q) {
  return q.is_cuda() && q.scalar_type() == at::kBFloat16 && q.size(3) % 8 == 0 && q.size(3) <= 256;
}

Attended library_packed_attention(const Qkv& inputs, const Segments& segments) {
  return recorded(inputs, [&](const Tensor& q, const Tensor& k, const Tensor& v) {
    return std::get<0>(at::_flash_attention_forward(
                           q.squeeze(0), k.squeeze(0), v.squeeze(0), segments.offsets,
                           segments.offsets, segments.longest, segments.longest, /*dropout_p=*/0,
                           /*is_causal=*/true, /*return_debug_mask=*/false))
        .unsqueeze(0);
  });
}

Tensor library_cached_attention(const Qkv& inputs) {
  const Tensor q = by_head(inputs.q);
  const Tensor k = by_head(inputs.k);
  const Tensor v = by_head(inputs.v);
  // Flash aligns its causal mask with the last key, as is needed here; the public operator aligns
  // it with the first. Unlike cuDNN, flash also builds no plan for each new length.
  if (flash_takes(q)) {
    return by_token(std::get<0>(
        at::_scaled_dot_product_flash_attention(q, k, v, /*dropout_p=*/0, /*is_causal=*/true)));
  }
  return by_token(
      attend(q, k, v, q.new_ones({q.size(2), k.size(2)}, at::kBool).tril_(k.size(2) - q.size(2))));
}

}  // namespace endprompt::ops
