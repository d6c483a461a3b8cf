#include "endprompt/eval/frame.h"

#include <algorithm>
#include <ranges>

#include "endprompt/hf/chat_template.h"

namespace endprompt::eval {

Frame frame_for(const Tokenizer& tokenizer, std::span<const TokenId> stop_tokens) {
  Frame frame;
  if (const auto bos = tokenizer.bos()) frame.opening = {*bos};
  if (tokenizer.chat_template().empty()) return frame;

  const std::string origin = tokenizer.folder();
  hf::ChatTemplate chat(tokenizer.folder(), "2025-01-01");  // The exam is the same every day.
  const hf::ChatRow exchange{R"({"prompt": "?", "completion": "!"})", origin};
  const Tokens turns = chat.encode({&exchange, 1}).front().tokens;
  const Tokens one = chat.ask("A", origin);
  const auto answer =
      turns |
      std::views::drop(std::ranges::mismatch(turns, chat.ask("?", origin)).in1 - turns.begin());
  if (std::ranges::find_first_of(answer, stop_tokens) == answer.end()) return frame;

  const Tokens other = chat.ask("B", origin);
  frame.opening.assign(one.begin(), std::ranges::mismatch(one, other).in1);
  frame.handover =
      tokenizer.encode("\n\nList every code and run of words above.", /*continues=*/true);
  frame.handover.insert(
      frame.handover.end(),
      std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first.base(),
      one.end());
  return frame;
}

}  // namespace endprompt::eval
