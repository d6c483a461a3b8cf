// Attention through LibTorch's kernels. This is the GPU's path, but it runs on any device, so the
// tests cover it on the CPU too.

#pragma once

#include "endprompt/ops/attention.h"

namespace endprompt::ops {

Attended library_attention(const Qkv& inputs);
at::Tensor library_cached_attention(const Qkv& inputs);

}  // namespace endprompt::ops
