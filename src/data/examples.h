#pragma once

#include <array>

#include "endprompt/data/rows.h"

namespace endprompt {

inline constexpr std::array kExampleFields{"prompt", "completion", "instruction", "input",
                                           "output", "input_ids",  "labels",      "attention_mask"};

/// The tokens of an instruction-tuning row, with `stream::kNoLoss` on all but the response. There
/// are none if it has no response.
Tokens encode_example(const Json& row, const std::string& origin, const Tokenizer& tokenizer,
                      int64_t vocab_size);

}  // namespace endprompt
