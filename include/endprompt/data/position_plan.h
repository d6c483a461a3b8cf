#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "endprompt/base/random.h"
#include "endprompt/config/config.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// One training sequence. The three lists are equally long.
struct Sample {
  Tokens input_ids;
  std::vector<int64_t> position_ids;
  /// Entry i weighs the prediction of `input_ids[i]`, so the first is 0.
  std::vector<double> loss_weights;
};

/// All that a position plan may depend on, beyond its text and its random stream.
struct PlanSettings {
  Method method = Method::kEndPrompt;
  int64_t sequence_length = 0;  ///< N
  int64_t target_length = 0;    ///< L
  std::optional<TokenId> bos;
  std::vector<Tokens> end_prompts;
  double end_prompt_weight = 0;
};

/// The first `length` tokens of a sequence that begins as a prompt does: one BOS, then the text.
Tokens opening(std::optional<TokenId> bos, std::span<const TokenId> text, int64_t length);

/// Tokenizes the end prompts and checks that they fit.
PlanSettings plan_settings(const Config::Context& context, int64_t sequence_length,
                           const Tokenizer& tokenizer, int64_t vocab_size);

/// Turns a window of N tokens of the stream into a sample of N tokens. It is a pure function, so
/// that resuming, the rank count and the micro-batch size cannot change what is trained on.
Sample plan_sample(const PlanSettings& settings, std::span<const TokenId> window, Random random);

}  // namespace endprompt
