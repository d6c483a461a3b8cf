// Whether a chat model still chats as its base did.

#pragma once

#include "endprompt/base/json.h"
#include "endprompt/data/dataset.h"
#include "endprompt/eval/drift.h"

namespace endprompt::eval {

struct Manners {
  int64_t conversations;
  int64_t tokens;    ///< Of the assistant's turns.
  double kl;         ///< From the base to the model, in nats for each of those.
  double agreement;  ///< The share of them at which both have the same first choice.
  /// The shares of greedy answers to the opening prompts that end by themselves.
  double base_stops;
  double model_stops;
};

/// Up to `count` conversations of at most `length` tokens, drawn from all over `files`.
std::vector<Sample> read_chats(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                               int64_t vocab_size, int64_t length, int64_t count);

/// What is kept of a base's manners, so that a model can be loaded in its place.
class ChatBaseline {
 public:
  ChatBaseline(std::vector<Sample> chats, const infer::Engine& base, const Tokenizer& tokenizer,
               Tokens stop_tokens);

  Manners compare(const infer::Engine& model) const;

 private:
  Tokens choices_of(const infer::Engine& engine) const;
  double share_that_stops(const infer::Engine& engine) const;

  std::vector<Sample> chats_;
  const Tokenizer& tokenizer_;
  Tokens stop_tokens_;
  Drift drift_;
  Tokens choices_;
  double stops_;
};

Json to_json(const Manners& manners);
std::string to_table(const Manners& manners);

}  // namespace endprompt::eval
