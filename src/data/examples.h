#pragma once

#include <string>
#include <vector>

#include "endprompt/data/rows.h"
#include "endprompt/hf/chat_template.h"

namespace endprompt {

/// Every field that a row may need. A table's other columns are not read.
std::vector<std::string> fields_for(const std::string& text_field);

/// Whether a row is a chat, or a prompt with its response.
bool is_example(const Json& row);
/// Whether it lists its turns.
bool has_turns(const Json& row);
/// Whether only a chat template can lay it out, and whether one should if the model has it.
bool needs_template(const Json& row);
bool suits_template(const Json& row);

/// These give `stream::kNoLoss` to all but the responses, and no tokens if there is no response.
Tokens encode_example(const Json& row, const std::string& origin, const Tokenizer& tokenizer,
                      int64_t vocab_size);
std::vector<Tokens> encode_chats(std::span<const hf::ChatRow> rows, hf::ChatTemplate& chat,
                                 const Tokenizer& tokenizer);

}  // namespace endprompt
