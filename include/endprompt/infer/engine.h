#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "endprompt/model/decoder.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::infer {

/// One sequence's keys and values, allocated once for its whole length.
class KvCache {
 public:
  KvCache(const hf::Architecture& model, int64_t capacity, const at::TensorOptions& options);

  int64_t length() const { return length_; }
  /// Stores a block's keys and values for the next tokens, and attends to all of them so far.
  at::Tensor attend(int64_t block, const ops::Qkv& next) const;
  /// Call when every block has seen those tokens.
  void advance(int64_t tokens) { length_ += tokens; }

 private:
  at::Tensor entries_;  // [blocks, 2, capacity, KV heads, head size]
  std::vector<int64_t> sliding_windows_;
  int64_t length_ = 0;
};

/// How well the model predicts each token of a text.
struct Scores {
  std::vector<float> losses;
  Tokens choices;  ///< The model's first choice there, or -1 where the loss is not finite.
};

/// Inference on the training model's own forward pass, in memory linear in the length.
class Engine {
 public:
  Engine(const Decoder& decoder, Parameters& parameters, c10::ScalarType dtype);

  const Decoder& decoder() const { return decoder_; }
  Parameters& parameters() const { return parameters_; }
  /// The same weights under another decoder, which may differ in its RoPE.
  Engine with(const Decoder& decoder) const {
    return {decoder, parameters_, options_.dtype().toScalarType()};
  }

  KvCache new_cache(int64_t capacity) const {
    return {decoder_.architecture(), capacity, options_};
  }
  int64_t cache_bytes(int64_t capacity) const;

  /// The logits [1, vocabulary] that follow `prompt`.
  at::Tensor prefill(KvCache& cache, std::span<const TokenId> prompt) const;
  /// Adds one token to each sequence. Logits [sequences, vocabulary].
  at::Tensor decode(std::span<KvCache* const> caches, std::span<const TokenId> tokens) const;
  /// Of `tokens[first]` and those after it. `first` is at least 1. `positions` has one for each
  /// token; without it they count from 0.
  Scores score(std::span<const TokenId> tokens, int64_t first,
               std::span<const int64_t> positions = {}) const;

 private:
  struct Output {
    Residual stream;
    Head head;
  };

  /// `tokens` holds equally many for each cache. Without `positions`, they follow on from it.
  Output advance(std::span<KvCache* const> caches, std::span<const TokenId> tokens,
                 std::vector<int64_t> positions = {}) const;
  at::Tensor logits(const Output& output, Range rows) const;
  /// Calls `visit(range, output)` for each chunk of `tokens`.
  template <typename Visit>
  void each_chunk(KvCache& cache, std::span<const TokenId> tokens,
                  std::span<const int64_t> positions, Visit visit) const;

  const Decoder& decoder_;
  Parameters& parameters_;
  at::TensorOptions options_;
};

}  // namespace endprompt::infer
