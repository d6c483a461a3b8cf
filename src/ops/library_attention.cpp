#include "ops/library_attention.h"

#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

namespace endprompt::ops {
namespace {

using at::Tensor;

Tensor by_head(const Tensor& x) { return x.transpose(1, 2); }
Tensor by_token(const Tensor& x) { return x.detach().transpose(1, 2).contiguous(); }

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

}  // namespace

/// LibTorch picks the kernel (cuDNN on an H100, flash on an A100) and remembers, in a one-node
/// autograd graph, which backward goes with it.
Attended library_attention(const Qkv& inputs) {
  const c10::AutoGradMode recording(true);
  std::vector<Tensor> leaves;
  for (const Tensor& input : {inputs.q, inputs.k, inputs.v})
    leaves.push_back(by_head(input).variable_data().requires_grad_());
  const Tensor result = attend(leaves[0], leaves[1], leaves[2], std::nullopt);
  return {by_token(result), [=](const Tensor& gradient) {
            const auto grads = torch::autograd::grad({result}, leaves, {by_head(gradient)});
            return Qkv{by_token(grads[0]), by_token(grads[1]), by_token(grads[2])};
          }};
}

Tensor library_cached_attention(const Qkv& inputs) {
  const Tensor q = by_head(inputs.q);
  const Tensor k = by_head(inputs.k);
  const Tensor v = by_head(inputs.v);
  // Flash aligns its causal mask with the last key, as is needed here; the public operator aligns
  // it with the first. Unlike cuDNN, flash also builds no plan for each new length.
  if (q.is_cuda() && q.scalar_type() == at::kBFloat16 && q.size(3) % 8 == 0 && q.size(3) <= 256) {
    return by_token(std::get<0>(
        at::_scaled_dot_product_flash_attention(q, k, v, /*dropout_p=*/0, /*is_causal=*/true)));
  }
  return by_token(
      attend(q, k, v, q.new_ones({q.size(2), k.size(2)}, at::kBool).tril_(k.size(2) - q.size(2))));
}

}  // namespace endprompt::ops
