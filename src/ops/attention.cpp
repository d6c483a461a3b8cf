#include "endprompt/ops/attention.h"

#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "endprompt/ops/buffers.h"
#include "ops/cpu/attention.h"

namespace endprompt::ops {
namespace {

/// LibTorch picks the kernel (cuDNN on an H100, flash on an A100) and remembers, in a one-node
/// autograd graph, which backward goes with it.
Attended library_attention(const Qkv& inputs) {
  const c10::AutoGradMode recording(true);
  std::vector<at::Tensor> leaves;
  for (const at::Tensor& input : {inputs.q, inputs.k, inputs.v}) {
    leaves.push_back(input.transpose(1, 2).variable_data().requires_grad_());
  }
  // CUDA's only fp32 kernel with linear memory does not take grouped heads.
  const int64_t group = inputs.q.size(2) / inputs.k.size(2);
  const bool repeat = inputs.q.scalar_type() == at::kFloat && group > 1;
  const auto spread = [&](const at::Tensor& x) { return repeat ? x.repeat_interleave(group, 1) : x; };
  const at::Tensor result = at::scaled_dot_product_attention(
      leaves[0], spread(leaves[1]), spread(leaves[2]), /*attn_mask=*/{}, /*dropout_p=*/0,
      /*is_causal=*/true, /*scale=*/{}, /*enable_gqa=*/!repeat && group > 1);

  const auto by_token = [](const at::Tensor& x) { return x.detach().transpose(1, 2).contiguous(); };
  return {by_token(result), [=](const at::Tensor& gradient) {
            const auto grads = torch::autograd::grad({result}, leaves, {gradient.transpose(1, 2)});
            return Qkv{by_token(grads[0]), by_token(grads[1]), by_token(grads[2])};
          }};
}

cpu::Heads heads_of(const at::Tensor& x) {
  TORCH_CHECK(x.dim() == 4 && x[0][0].is_contiguous());
  return {x.data_ptr<float>(), x.size(0), x.size(1), x.size(2), x.size(3), x.stride(0), x.stride(1)};
}

Attended blocked_attention(const Qkv& inputs) {
  const auto like = [](const at::Tensor& x) { return empty(x.sizes(), x.options()); };
  const at::Tensor output = like(inputs.q);
  const at::Tensor log_sums = empty({output.numel() / output.size(3)}, output.options());
  const auto problem = [=] {
    return cpu::Attention{heads_of(inputs.q), heads_of(inputs.k), heads_of(inputs.v),
                          heads_of(output), log_sums.data_ptr<float>()};
  };
  cpu::attention_forward(problem());
  return {output, [=](const at::Tensor& gradient) {
            Qkv result{like(inputs.q), like(inputs.k), like(inputs.v)};
            cpu::attention_backward(problem(), {heads_of(gradient), heads_of(result.q),
                                                heads_of(result.k), heads_of(result.v)});
            return result;
          }};
}

}  // namespace

Attended attention(const Qkv& inputs) {
  TORCH_CHECK(inputs.k.sizes() == inputs.v.sizes() && inputs.q.size(1) == inputs.k.size(1) &&
              inputs.q.size(2) % inputs.k.size(2) == 0);
  const bool blocked = inputs.q.is_cpu() && inputs.q.scalar_type() == at::kFloat;
  return blocked ? blocked_attention(inputs) : library_attention(inputs);
}

}  // namespace endprompt::ops
