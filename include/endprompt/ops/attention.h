#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

namespace endprompt::ops {

/// Queries [samples, length, heads, size], and keys and values [samples, length, KV heads, size].
/// The heads of a token are adjacent in memory.
struct Qkv {
  at::Tensor q;
  at::Tensor k;
  at::Tensor v;
};

struct Attended {
  at::Tensor output;  ///< Contiguous, in the shape of the queries.
  /// From the gradient of `output` to contiguous gradients of the inputs. Call it at most once.
  std::function<Qkv(const at::Tensor&)> backward;
};

/// Causal attention within each sample. The mask follows the order of the tokens, never their
/// positions, which jump on purpose.
Attended attention(const Qkv& inputs);

/// The same for inference, where the queries are those of the last tokens only.
at::Tensor cached_attention(const Qkv& inputs);

}  // namespace endprompt::ops
