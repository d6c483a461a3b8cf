#pragma once

#include <string_view>

#include "endprompt/base/json.h"
#include "tokenizer/vocabulary.h"

namespace endprompt::tokenization {

/// A parsed tokenizer.json. Its two large tables, which would take a million allocations as a
/// tree, are kept flat.
struct TokenizerJson {
  /// The whole file, except that model.vocab and model.merges are left empty.
  Json tree;
  StringList tokens;
  Tokens ids;
  /// The left and the right token of each merge in turn.
  StringList merges;
};

TokenizerJson parse_tokenizer_json(std::string_view text);

}  // namespace endprompt::tokenization
