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
  /// Where further examples begin, which do not attend to those before them.
  std::vector<int64_t> boundaries;
  /// Under `interleaved`, each token's document.
  std::vector<int64_t> documents;
  /// In training, how many times over a token of another document counts in attention.
  double amplification = 1;
};

/// All that a position plan may depend on, beyond its text and its random stream.
struct PlanSettings {
  Method method = Method::kEndPrompt;
  int64_t sequence_length = 0;  ///< N
  int64_t target_length = 0;    ///< L
  std::optional<TokenId> bos;
  std::vector<Tokens> end_prompts;
  double end_prompt_weight = 0;
  std::optional<TokenId> eos;
  int64_t tail_length = 0;
  Config::Recall recall;
  Config::Interleaved interleaved = {};

  bool uses_end_prompt() const;
  /// How many windows a sample is put together from.
  int64_t windows() const { return method == Method::kInterleaved ? interleaved.documents : 1; }
  /// How far past its window a plan may read.
  int64_t lookahead() const;
};

/// The first `length` tokens of a sequence that begins as a prompt does: one BOS, then the text.
Tokens opening(std::optional<TokenId> bos, std::span<const TokenId> text, int64_t length);

/// Tokenizes the end prompts, and checks that all that the method appends fits.
PlanSettings plan_settings(const Config::Positions& context, int64_t sequence_length,
                           const Tokenizer& tokenizer, int64_t vocab_size);

/// Turns a window of N tokens of the stream and any lookahead, or several windows in a row, into a
/// sample of N tokens, or of fewer if the window is padded. It is a pure function, so that
/// resuming, the rank count and the micro-batch size cannot change what is trained on.
Sample plan_sample(const PlanSettings& settings, std::span<const TokenId> window, Random random);

}  // namespace endprompt
