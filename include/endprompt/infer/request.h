#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/chat_template.h"
#include "endprompt/infer/sampling.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::infer {

struct Request {
  std::string origin;  ///< file:line
  Tokens prompt;
  int64_t max_new_tokens = 0;
  int64_t min_new_tokens = 0;  ///< Until then, no stop token can be chosen.
  Tokens stop_tokens;          ///< The model's EOS ids, and the request's own.
  std::vector<std::string> stop_texts;
  Sampling sampling;
  int64_t seed = 0;
  Json id;  ///< The caller's own, which comes back with the answer.

  int64_t most_tokens() const { return std::ssize(prompt) + max_new_tokens; }
};

struct Completion {
  Tokens tokens;  ///< With the token that stopped it, if one did.
  std::string text;
  bool stopped = false;  ///< Otherwise it ran to `max_new_tokens`.
  Json id;
};

/// Turns what a user asks for into a request, and checks it against the model.
class RequestParser {
 public:
  /// With `as_chat`, a prompt is a turn of the user's.
  RequestParser(const Tokenizer& tokenizer, hf::Architecture model, bool as_chat)
      : tokenizer_(tokenizer),
        model_(std::move(model)),
        as_chat_(as_chat),
        chat_(tokenizer.folder()) {}

  /// A line of `generate`'s input, over `defaults`. A field that nothing acts on is refused.
  Request parse(std::string_view line, Request defaults);

 private:
  Tokens prompt_of(std::string_view line, const Json& row, const std::string& origin);

  const Tokenizer& tokenizer_;
  hf::Architecture model_;
  bool as_chat_;
  hf::ChatTemplate chat_;
};

std::string to_line(const Completion& completion);

}  // namespace endprompt::infer
