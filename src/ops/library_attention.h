// Attention through LibTorch's kernels. This is the GPU's path, but it runs on any device, so the
// tests cover it on the CPU too.

#pragma once

#include "endprompt/ops/attention.h"

namespace endprompt::ops {

Attended library_attention(const Qkv& inputs);

/// Whether flash attention can run on these queries, which it never can on the CPU.
bool flash_takes(const at::Tensor& q);
/// Of one sample, in one call to flash attention.
Attended library_packed_attention(const Qkv& inputs, const Segments& segments);

at::Tensor library_cached_attention(const Qkv& inputs);

}  // namespace endprompt::ops
