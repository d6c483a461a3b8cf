#pragma once

#include <span>

#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::eval {

/// What goes round an exam, so that a model reads it as it would a real prompt.
struct Frame {
  Tokens opening;   ///< Any BOS, or the start of a user's turn.
  Tokens handover;  ///< For a chat model: the request, and the start of the assistant's turn.
};

/// A chat model is one whose template ends its turns with one of its `stop_tokens`. A template
/// alone proves nothing: Qwen's base models ship one.
Frame frame_for(const Tokenizer& tokenizer, std::span<const TokenId> stop_tokens);

}  // namespace endprompt::eval
