// Pieces of a JSON Lines row. `origin` is its file:line, for errors.

#pragma once

#include <cstdint>
#include <string_view>

#include "endprompt/base/json.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// JSON as Python writes it, with NaN and Infinity.
Json parse_value(std::string_view text, std::string_view origin);
/// The same, but it must be an object.
Json parse_row(std::string_view line, std::string_view origin);
/// Removes the value that `text` begins with, if it begins with a whole one.
std::optional<Json> take_json(std::string_view& text);

/// Whether `field` is there and not null. A table with mixed rows has nulls for what a row lacks.
bool has_field(const Json& row, const std::string& field);

/// The row's fields, for an error.
std::string field_names(const Json& row);

/// The text in `field`, which is empty if the field is absent or null.
std::string_view read_text(const Json& row, const std::string& field, std::string_view origin);

/// The list in `field`, which is empty if the field is absent or null.
Tokens read_token_ids(const Json& row, const char* field, int64_t vocab_size,
                      std::string_view origin);

/// Drops those of a row's `tokens` at which its `attention_mask`, if it has one, is 0.
Tokens without_padding(Tokens tokens, const Json& row, std::string_view origin);

inline void require_in_vocabulary(int64_t token, int64_t vocab_size, std::string_view origin) {
  if (token < 0 || token >= vocab_size) {
    throw InputError("{}: token id {} is out of range; the model's vocabulary is 0 to {}", origin,
                     token, vocab_size - 1);
  }
}

}  // namespace endprompt
