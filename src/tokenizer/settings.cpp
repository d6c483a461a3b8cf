#include "tokenizer/settings.h"

#include <limits>
#include <map>
#include <ranges>
#include <set>

#include "endprompt/base/file.h"
#include "tokenizer/component.h"

namespace endprompt::tokenization {
namespace {

constexpr const char* kSettingsFile = "tokenizer_config.json";
constexpr const char* kSpecialTokensFile = "special_tokens_map.json";

Json read_json_if_present(const fs::path& path) {
  return fs::exists(path) ? read_json(path) : Json::object();
}

/// A token is written as its spelling, or as an object that has it.
Json spelling_of(const Json& token) { return token.is_object() ? member(token, "content") : token; }

TokenId id_of(const Json& id, const fs::path& file, std::string_view key) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() > std::numeric_limits<TokenId>::max())
    throw InputError("{}: {}: expected an id, found {}", file.string(), key, excerpt(id));
  return id.get<TokenId>();
}

}  // namespace

Settings::Settings(const fs::path& folder)
    : folder_(folder),
      config_(read_json_if_present(folder / kSettingsFile)),
      special_tokens_(read_json_if_present(folder / kSpecialTokensFile)) {}

const Json& Settings::operator[](std::string_view key) const { return member(config_, key); }

std::vector<std::string> Settings::spellings(const char* role) const {
  std::vector<std::string> found;
  for (const auto& [document, file] :
       {std::pair(&config_, kSettingsFile), {&special_tokens_, kSpecialTokensFile}}) {
    const Json& token = member(*document, role);
    if (token.is_null()) continue;
    if (!spelling_of(token).is_string()) {
      throw InputError("{}: {}: expected a token, found {}", (folder_ / file).string(), role,
                       excerpt(token));
    }
    found.push_back(spelling_of(token));
  }
  return found;
}

std::vector<AddedToken> Settings::added_tokens() const {
  std::set<Json> named;  // A token that has a role is special, whatever else is said of it.
  for (const Json* document : {&config_, &special_tokens_}) {
    for (const auto& [key, value] : document->items()) {
      if (key.ends_with("_token")) named.insert(spelling_of(value));
      if (!key.ends_with("_special_tokens")) continue;
      for (const Json& token : value) named.insert(spelling_of(token));
    }
  }
  std::map<TokenId, AddedToken> tokens;
  const fs::path file = folder_ / "added_tokens.json";
  for (const Json listed = read_json_if_present(file);
       const auto& [spelling, number] : listed.items()) {
    const TokenId id = id_of(number, file, excerpt(spelling));
    tokens[id] = {spelling, id, named.contains(spelling)};
  }
  blame(folder_ / kSettingsFile, [&] {
    for (const auto& [number, token] : (*this)["added_tokens_decoder"].items()) {
      const TokenId id =
          id_of(Json::parse(number), folder_ / kSettingsFile, "added_tokens_decoder");
      tokens[id] = {token.at("content"), id,
                    token.value("special", false) || named.contains(token["content"]),
                    token.value("lstrip", false), token.value("rstrip", false)};
    }
  });
  return {std::from_range, tokens | std::views::values};
}

std::string Settings::chat_template() const {
  if (const fs::path file = folder_ / "chat_template.jinja"; fs::exists(file))
    return read_file(file);
  return (*this)["chat_template"].empty() ? "" : (*this)["chat_template"].dump();
}

bool Settings::ask_for_bos() const {
  // transformers 5 drops add_bos_token when it saves, which leaves only the template to tell.
  const Json& flag = (*this)["add_bos_token"];
  return flag.is_boolean() ? flag == true : chat_template().contains("bos_token");
}

std::optional<TokenId> Settings::numbered_eos() const {
  const Json config = read_json_if_present(folder_ / "config.json");
  const Json& ids = member(config, "eos_token_id");
  if (ids.empty()) return std::nullopt;
  return id_of(ids.is_array() ? ids.front() : ids, folder_ / "config.json", "eos_token_id");
}

}  // namespace endprompt::tokenization
