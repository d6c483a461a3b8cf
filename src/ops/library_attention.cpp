#include "ops/library_attention.h"

#include <cmath>

#include <ATen/SDPBackend.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention_backward.h>
#include <ATen/ops/constant_pad_nd.h>
#include <c10/core/GradMode.h>

#include "endprompt/base/math.h"

namespace endprompt::ops {
namespace {

using at::Tensor;

constexpr double kNoDropout = 0;
constexpr int64_t kHeadSizeMultiple = 8;

template <typename Change>
Qkv each_of(const Qkv& x, Change change) {
  return {change(x.q), change(x.k), change(x.v)};
}

/// Between [samples, tokens, heads, size] and [samples, heads, tokens, size].
Tensor swapped(const Tensor& x) { return x.transpose(1, 2); }

Attended cudnn(const Qkv& inputs, Mask mask, double scale) {
  const Qkv x = each_of(inputs, swapped);
  const bool causal = mask == Mask::kCausal;
  const auto [output, log_sum_exp, q_offsets, k_offsets, queries, keys, seed, offset, debug] =
      at::_scaled_dot_product_cudnn_attention(x.q, x.k, x.v, /*attn_bias=*/{},
                                              /*compute_log_sumexp=*/true, kNoDropout, causal,
                                              /*return_debug_mask=*/false, scale);
  return {{swapped(output), log_sum_exp},
          [=](const Tensor& gradient, const AttentionOutput& whole) {
            const auto [q, k, v] = at::_scaled_dot_product_cudnn_attention_backward_symint(
                swapped(gradient), x.q, x.k, x.v, swapped(whole.output), whole.log_sum_exp, seed,
                offset,
                /*attn_bias=*/{}, q_offsets, k_offsets, queries, keys, kNoDropout, causal, scale);
            return each_of({q, k, v}, swapped);
          }};
}

/// With `offsets`, tensors have no samples' dimension, and `longest` is of the stretches between
/// them.
Attended flash(const Qkv& x, Mask mask, double scale, const Tensor& offsets = {},
               int64_t longest = 0) {
  const bool causal = mask == Mask::kCausal;
  const auto packing = offsets.defined() ? std::optional(offsets) : std::nullopt;
  const int64_t queries = packing ? longest : x.q.size(1);
  const int64_t keys = packing ? longest : x.k.size(1);
  const auto [output, log_sum_exp, seed, unused, debug] =
      at::_flash_attention_forward(x.q, x.k, x.v, packing, packing, queries, keys, kNoDropout,
                                   causal, /*return_debug_mask=*/false, scale);
  return {{output, log_sum_exp}, [=](const Tensor& gradient, const AttentionOutput& whole) {
            return std::make_from_tuple<Qkv>(at::_flash_attention_backward(
                gradient, x.q, x.k, x.v, whole.output, whole.log_sum_exp, offsets, offsets, queries,
                keys, kNoDropout, causal, seed, unused, scale));
          }};
}

Attended memory_efficient(const Qkv& x, Mask mask, double scale) {
  constexpr int64_t kCausalFromBottomRight = 2;
  const int64_t mask_type = mask == Mask::kCausal ? kCausalFromBottomRight : 0;
  const auto [output, log_sum_exp, seed, offset, queries, keys] = at::_efficient_attention_forward(
      x.q, x.k, x.v, /*bias=*/{}, /*cu_seqlens_q=*/{}, /*cu_seqlens_k=*/{}, /*max_seqlen_q=*/{},
      /*max_seqlen_k=*/{}, kNoDropout, mask_type, /*compute_log_sumexp=*/true, scale);
  return {{output, log_sum_exp}, [=](const Tensor& gradient, const AttentionOutput& whole) {
            const auto [q, k, v, bias] = at::_efficient_attention_backward_symint(
                gradient, x.q, x.k, x.v, /*bias=*/{}, whole.output, /*cu_seqlens_q=*/{},
                /*cu_seqlens_k=*/{}, queries, keys, whole.log_sum_exp, kNoDropout, seed, offset,
                mask_type,
                /*bias_requires_grad=*/false, scale);
            return Qkv{q, k, v};
          }};
}

}  // namespace

bool flash_takes(const Tensor& q) {
  return q.is_cuda() && q.scalar_type() == at::kBFloat16 && q.size(3) <= 256;
}

bool prefers_cudnn(const Qkv& inputs, Mask mask) {
  const bool causal = mask == Mask::kCausal;
  // cuDNN aligns a causal mask with the first key.
  if (!flash_takes(inputs.q) || (causal && inputs.q.size(1) != inputs.k.size(1))) return false;
  const c10::AutoGradMode training(true);  // The choice must suit the backward too.
  const Qkv x =
      each_of(inputs, [](const Tensor& t) { return swapped(t).variable_data().requires_grad_(); });
  return at::_fused_sdp_choice(x.q, x.k, x.v, /*attn_mask=*/{}, kNoDropout, causal, /*scale=*/{},
                               /*enable_gqa=*/x.q.size(1) != x.k.size(1)) ==
         std::to_underlying(at::SDPBackend::cudnn_attention);
}

AttentionKernel training_kernel(const Qkv& inputs, Mask mask) {
  return prefers_cudnn(inputs, mask) ? AttentionKernel{.run = cudnn, .name = "cuDNN's"}
                                     : any_length_kernel(inputs.q);
}

AttentionKernel any_length_kernel(const Tensor& q) {
  if (!flash_takes(q))
    return {memory_efficient, /*takes_grouped_heads=*/false, "the memory-efficient kernel"};
  return {[](const Qkv& inputs, Mask mask, double scale) { return flash(inputs, mask, scale); }};
}

AttentionKernel packed_flash_kernel(const Segments& segments) {
  return {[&segments](const Qkv& inputs, Mask mask, double scale) -> Attended {
    const Attended packed = flash(each_of(inputs, [](const Tensor& x) { return x.squeeze(0); }),
                                  mask, scale, segments.offsets, segments.longest);
    return {{packed.output.unsqueeze(0), packed.log_sum_exp},
            [backward = packed.backward](const Tensor& gradient, const AttentionOutput& whole) {
              return each_of(
                  backward(gradient.squeeze(0), {whole.output.squeeze(0), whole.log_sum_exp}),
                  [](const Tensor& x) { return x.unsqueeze(0); });
            }};
  }};
}

bool flash_decodes(const Qkv& inputs) {
  const Tensor& q = inputs.q;
  // This call divides a head's keys among blocks of threads only if heads are grouped. Otherwise
  // the heads alone must fill the GPU.
  constexpr int64_t kMultiprocessors = 128;
  const bool fills = q.size(2) > inputs.k.size(2) || q.size(1) * q.size(2) >= kMultiprocessors;
  return flash_takes(q) && q.size(3) % kHeadSizeMultiple == 0 && fills;
}

Tensor flash_decoding(const Qkv& inputs, const KeyRanges& keys) {
  const Qkv x = each_of(inputs, [](const Tensor& t) { return t.squeeze(0); });
  return std::get<0>(at::_flash_attention_forward(
                         x.q, x.k, x.v, keys.queries.offsets, keys.starts, /*max_q=*/1,
                         keys.longest, kNoDropout, /*is_causal=*/false, /*return_debug_mask=*/false,
                         /*scale=*/std::nullopt, /*window_size_left=*/std::nullopt,
                         /*window_size_right=*/std::nullopt, /*seqused_k=*/keys.lengths))
      .unsqueeze(0)
      .contiguous();
}

Attended library_attention(const AttentionKernel& kernel, const Qkv& inputs, Mask mask) {
  const Tensor& q = inputs.q;
  const int64_t size = q.size(3);
  const int64_t repeats = kernel.takes_grouped_heads ? 1 : q.size(2) / inputs.k.size(2);
  // Zeros at the end of each head change no score.
  const int64_t padding = round_up(size, kHeadSizeMultiple) - size;
  const auto padded = [=](const Tensor& x) {
    return padding == 0 ? x : at::constant_pad_nd(x, {0, padding});
  };
  const auto trimmed = [=](const Tensor& x) { return x.narrow(3, 0, size).contiguous(); };
  const auto by_query = [=](const Tensor& x) {
    return x.view({q.size(0), q.size(2), -1}).narrow(2, 0, q.size(1));
  };

  const Attended own = kernel.run(repeat_kv_heads(each_of(inputs, padded), repeats), mask,
                                  1 / std::sqrt(double(size)));
  return {{trimmed(own.output), by_query(own.log_sum_exp)},
          [=, backward = own.backward, log_sum_exp = own.log_sum_exp](
              const Tensor& gradient, const AttentionOutput& whole) {
            Tensor sums = log_sum_exp;
            if (!whole.log_sum_exp.is_alias_of(sums))
              by_query(sums = sums.clone()).copy_(whole.log_sum_exp);
            const Qkv result =
                backward(padded(gradient).contiguous(), {padded(whole.output).contiguous(), sums});
            return each_of(sum_kv_heads(result, repeats), trimmed);
          }};
}

Qkv repeat_kv_heads(const Qkv& inputs, int64_t repeats) {
  if (repeats == 1) return inputs;
  return {inputs.q, inputs.k.repeat_interleave(repeats, 2), inputs.v.repeat_interleave(repeats, 2)};
}

Qkv sum_kv_heads(const Qkv& gradients, int64_t repeats) {
  if (repeats == 1) return gradients;
  const auto summed = [=](const Tensor& x) { return x.unflatten(2, {-1, repeats}).sum(3); };
  return {gradients.q, summed(gradients.k), summed(gradients.v)};
}

}  // namespace endprompt::ops
