// Attention through LibTorch's kernels, which is the GPU's path. All that is around the kernels
// runs on any device, so the tests cover it on the CPU too.

#pragma once

#include "endprompt/ops/attention.h"

namespace endprompt::ops {

struct AttentionKernel {
  /// It is laid out as `Attended` is, except that the log-sum-exp may have any shape that views as
  /// [samples, heads, at least the queries], and comes back to the backward in that shape.
  std::function<Attended(const Qkv& inputs, Mask mask, double scale)> run;
  bool takes_grouped_heads = true;
  const char* name = "flash attention";
};

/// Whether flash attention can run on these queries, which it never can on the CPU.
bool flash_takes(const at::Tensor& q);

/// Whether LibTorch would choose cuDNN, as on an H100. It builds a plan for each shape.
bool prefers_cudnn(const Qkv& inputs, Mask mask);
/// cuDNN there, and otherwise the next.
AttentionKernel training_kernel(const Qkv& inputs, Mask mask);
/// Flash attention, or for fp32 the memory-efficient kernel.
AttentionKernel any_length_kernel(const at::Tensor& q);
/// For one sample, in one call.
AttentionKernel packed_flash_kernel(const Segments& segments);

/// `decoding_attention` in one call, for inputs that `flash_decodes`.
at::Tensor flash_decoding(const Qkv& inputs, const KeyRanges& keys);
bool flash_decodes(const Qkv& inputs);

/// Fits the inputs to what `kernel` takes, and its results to `Attended`.
Attended library_attention(const AttentionKernel& kernel, const Qkv& inputs, Mask mask);

/// Gives each KV head `repeats` times over, and from the gradient of that, the gradient of the
/// heads.
Qkv repeat_kv_heads(const Qkv& inputs, int64_t repeats);
Qkv sum_kv_heads(const Qkv& gradients, int64_t repeats);

}  // namespace endprompt::ops
