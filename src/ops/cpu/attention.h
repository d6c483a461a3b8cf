#pragma once

#include <cstdint>

#include "ops/cpu/tile.h"

namespace endprompt::ops::cpu {

/// fp32 [samples, length, heads, size].
struct Heads {
  float* data;
  int64_t samples;
  int64_t length;
  int64_t heads;
  int64_t size;
  int64_t sample_stride;
  int64_t token_stride;

  /// [length, size]
  Matrix head(int64_t sample, int64_t index) const {
    return {data + sample * sample_stride + index * size, length, size, token_stride};
  }
};

struct Attention {
  Heads q;
  Heads k;
  Heads v;
  Heads output;
  float* log_sums;  ///< [samples, heads, queries], from the forward pass to the backward.
  bool causal;      ///< The queries are then those of the last tokens.
};

struct AttentionGradients {
  Heads output;
  Heads q;
  Heads k;
  Heads v;
};

/// Attention in cache-sized blocks, with memory linear in the length.
void attention_forward(const Attention& problem);
void attention_backward(const Attention& problem, const AttentionGradients& gradients);

}  // namespace endprompt::ops::cpu
