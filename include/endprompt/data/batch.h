#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "endprompt/data/position_plan.h"

namespace endprompt {

struct BatchShape {
  int64_t length;                ///< Samples are padded, or cut, to this.
  int64_t attention_groups = 1;  ///< See `context.attention_groups`.
};

/// Samples, flattened to [samples * length] and shifted for next-token prediction: token i predicts
/// `targets[i]` with `weights[i]`. A sample's last token has weight 0, and so has padding.
struct Batch {
  int64_t samples = 0;
  std::vector<int64_t> tokens;
  std::vector<int64_t> positions;
  std::vector<int64_t> targets;
  std::vector<float> weights;
  /// Where attention is cut off, from 0 to the number of tokens: one list for all heads, or one for
  /// each half of them. There is none if that is only between samples.
  std::vector<std::vector<int64_t>> attention_bounds;
  /// Each token's text: a sample, a packed example or an interleaved document. The numbers rise
  /// from one sample to the next.
  std::vector<int64_t> documents;
  double amplification = 1;  ///< As in `Sample`.
};

/// Divides the weights by `total_weight`. When that is the whole step's, the micro-batches' losses
/// and gradients simply add up.
Batch collate(std::span<const Sample> samples, BatchShape shape, double total_weight);

double total_weight(std::span<const Sample> samples);

/// A batch's text as a teacher reads it: each document alone, at positions from 0.
struct CloseUp {
  Batch batch;                ///< It has no targets or weights.
  std::vector<int64_t> rows;  ///< Where each token of the original is in it.
};

/// A document longer than the teacher's `window` is read in stretches of that. One that does not
/// start at position 0 in the original gets any `bos` in place of its first token.
CloseUp close_up(const Batch& original, int64_t window, std::optional<TokenId> bos);

}  // namespace endprompt
