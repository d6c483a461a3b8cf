#include "endprompt/data/rows.h"

namespace endprompt {

Json parse_row(std::string_view line, std::string_view origin) {
  Json row = parse_json(line, origin);
  if (!row.is_object())
    throw InputError("{}: expected one JSON object a line, found {}", origin, excerpt(row));
  return row;
}

Tokens read_token_ids(const Json& row, const char* field, int64_t vocab_size,
                      std::string_view origin) {
  const auto ids = row.find(field);
  if (ids == row.end() || ids->is_null()) return {};
  if (!ids->is_array())
    throw InputError("{}: \"{}\" should be a list, found {}", origin, field, excerpt(*ids));
  Tokens tokens;
  for (const Json& id : *ids) {
    if (!id.is_number_integer())
      throw InputError("{}: \"{}\" should hold integers, found {}", origin, field, excerpt(id));
    require_in_vocabulary(id, vocab_size, origin);
    tokens.push_back(id);
  }
  return tokens;
}

}  // namespace endprompt
