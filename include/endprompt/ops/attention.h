#pragma once

#include <functional>
#include <span>
#include <vector>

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

/// Stretches of a pass's tokens, counted through all its samples, that attend only within
/// themselves.
struct Segments {
  /// `ends` rises from 0 to the number of tokens.
  Segments(std::vector<int64_t> ends, c10::Device device);

  std::vector<int64_t> bounds;
  at::Tensor offsets;  ///< The same, as int32 on the device.
  int64_t longest = 0;
};

/// Causal attention within each sample, or else within `segments`: one set for all heads, or one
/// for each half of them. The mask follows the order of the tokens, never their positions, which
/// jump on purpose.
Attended attention(const Qkv& inputs, std::span<const Segments> segments = {});

/// The same for inference, where the queries are those of the last tokens only.
at::Tensor cached_attention(const Qkv& inputs);

}  // namespace endprompt::ops
