#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <ATen/core/Tensor.h>

#include "endprompt/base/math.h"

namespace endprompt::ops {

/// Queries [samples, queries, heads, size], and keys and values [samples, keys, KV heads, size].
/// The heads of a token are adjacent in memory.
struct Qkv {
  at::Tensor q;
  at::Tensor k;
  at::Tensor v;
};

/// A mask follows the order of the tokens, never their positions, which jump on purpose.
enum class Mask : uint8_t {
  kCausal,  ///< The queries are those of the last tokens, and each sees the keys up to its own.
  kNone,
};

struct AttentionOutput {
  at::Tensor output;       ///< Contiguous, in the shape of the queries.
  at::Tensor log_sum_exp;  ///< Of each query's scores, as fp32 [samples, heads, queries].
};

struct Attended : AttentionOutput {
  /// From the gradient of `whole.output` to contiguous gradients of the inputs. `whole` is this
  /// result, or one that it was merged into; the pieces' query gradients then add up.
  std::function<Qkv(const at::Tensor& gradient, const AttentionOutput& whole)> backward;
};

Attended attention(const Qkv& inputs, Mask mask = Mask::kCausal);
/// The same, with a kernel that prepares nothing for each new shape.
Attended any_length_attention(const Qkv& inputs, Mask mask);

/// Attention of the same queries over two disjoint sets of keys, as if over both. With it, a
/// pattern or a bias that no kernel takes can be put together from pieces.
AttentionOutput merge(const AttentionOutput& first, const AttentionOutput& second);

/// Stretches of a pass's tokens, counted through all its samples, that attend only within
/// themselves.
struct Segments {
  /// `boundaries` rises from 0 to the number of tokens.
  Segments(std::vector<int64_t> boundaries, c10::Device device);

  std::vector<int64_t> bounds;
  at::Tensor offsets;  ///< The same, as int32 on the device.
  int64_t longest = 0;
};

/// Causal attention within `segments`: one set for all heads, or one for each half of them.
Attended segmented_attention(const Qkv& inputs, std::span<const Segments> segments);

/// Causal attention in which a key of another document than the query's counts `factor` times, as
/// if ln(factor) were added to its logit. A sample's first token, the attention sink, counts once.
/// `documents` has a number for each token of each sample.
Attended amplified_attention(const Qkv& inputs, std::span<const int64_t> documents, double factor);

/// Causal attention for inference, where nearly every call has a new length.
at::Tensor cached_attention(const Qkv& inputs);

/// The same for one sample's chunk of a size that recurs, after some earlier ones, which makes it
/// worth cuDNN's while to prepare for the shape.
at::Tensor chunk_attention(const Qkv& inputs);

/// Where the keys of each of several sequences lie, in any order, among those of one sample.
struct KeyRanges {
  KeyRanges(std::vector<Range> by_sequence, c10::Device device);

  std::vector<Range> ranges;
  Segments queries;   ///< One for each sequence.
  at::Tensor starts;  ///< As int32 on the device, with the last range's end after them.
  at::Tensor lengths;
  int64_t longest = 0;
};

/// Each sequence's one query, [1, sequences, heads, size], over its own keys. Flash attention does
/// them all in one call.
at::Tensor decoding_attention(const Qkv& inputs, const KeyRanges& keys);

/// As `cached_attention`, but each query sees only the last `window` keys, its own included.
at::Tensor sliding_attention(const Qkv& inputs, int64_t window);

/// `attend(index, sample)` for each sample alone, where samples need different patterns.
Attended attend_by_sample(const Qkv& inputs,
                          const std::function<Attended(size_t, const Qkv&)>& attend);

}  // namespace endprompt::ops
