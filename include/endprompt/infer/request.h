#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/hf/architecture.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::infer {

struct Request {
  std::string origin;  ///< file:line
  Tokens prompt;
  int64_t max_new_tokens = 0;
  int64_t min_new_tokens = 0;  ///< Until then, no stop token can be chosen.
  Tokens stop_tokens;          ///< The model's EOS ids, and the request's own.
  std::vector<std::string> stop_texts;

  int64_t most_tokens() const { return std::ssize(prompt) + max_new_tokens; }
};

struct Completion {
  Tokens tokens;  ///< With the token that stopped it, if one did.
  std::string text;
  bool stopped = false;  ///< Otherwise it ran to `max_new_tokens`.
};

/// Reads a line of `generate`'s input over `defaults`, and checks it against the model.
Request parse_request(std::string_view line, Request defaults, const Tokenizer& tokenizer,
                      const hf::Architecture& model);

std::string to_line(const Completion& completion);

}  // namespace endprompt::infer
