#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "endprompt/infer/kv_cache.h"
#include "endprompt/model/decoder.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::infer {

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

  /// The logits [1, vocabulary] that follow `prompt`.
  at::Tensor prefill(KvCache& cache, std::span<const TokenId> prompt) const;
  /// Adds one token to each sequence. The caches are parts of one. Logits [sequences, vocabulary].
  at::Tensor decode(std::span<KvCache* const> caches, std::span<const TokenId> tokens) const;
  /// Of `tokens[first]` and those after it. `first` is at least 1. `positions` has one for each
  /// token; without it they count from 0.
  Scores score(std::span<const TokenId> tokens, int64_t first,
               std::span<const int64_t> positions = {}) const;

 private:
  using Attend = std::function<at::Tensor(int64_t block, const ops::Qkv&)>;

  struct Output {
    Residual stream;
    Head head;
  };

  /// Runs `tokens` as one sample, whose attention is `attend`.
  Output forward(std::span<const TokenId> tokens, const std::vector<int64_t>& positions,
                 const Attend& attend) const;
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
