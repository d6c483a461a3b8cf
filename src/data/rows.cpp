#include "endprompt/data/rows.h"

namespace endprompt {

bool has_field(const Json& row, const std::string& field) {
  return row.contains(field) && !row[field].is_null();
}

std::string field_names(const Json& row) {
  Json names = Json::array();
  for (const auto& field : row.items()) names.push_back(field.key());
  return excerpt(names);
}

std::string_view read_text(const Json& row, const std::string& field, std::string_view origin) {
  if (!has_field(row, field)) return {};
  if (!row[field].is_string())
    throw InputError("{}: \"{}\" should be text, found {}", origin, field, excerpt(row[field]));
  return row[field].get_ref<const std::string&>();
}

Tokens without_padding(Tokens tokens, const Json& row, std::string_view origin) {
  if (!has_field(row, "attention_mask")) return tokens;
  const Json& mask = row["attention_mask"];
  if (!mask.is_array() || mask.size() != tokens.size()) {
    throw InputError("{}: \"attention_mask\" should be a list as long as \"input_ids\", found {}",
                     origin, excerpt(mask));
  }
  size_t kept = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (mask[i] != 0 && mask[i] != false) tokens[kept++] = tokens[i];
  }
  tokens.resize(kept);
  return tokens;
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
