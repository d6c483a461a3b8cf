#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "endprompt/base/json.h"
#include "tokenizer/token_matcher.h"

namespace endprompt::tokenization {

/// What the files beside tokenizer.json or tokenizer.model say.
class Settings {
 public:
  explicit Settings(const std::filesystem::path& folder);

  /// A member of tokenizer_config.json, or null.
  const Json& operator[](std::string_view key) const;
  bool present() const { return !config_.empty(); }

  /// The spellings that the files give for a role such as "eos_token", the first to count first.
  std::vector<std::string> spellings(const char* role) const;
  /// In the order of their ids.
  std::vector<AddedToken> added_tokens() const;
  /// Every template that the model has, joined.
  std::string chat_template() const;
  bool ask_for_bos() const;
  /// The first `eos_token_id` of config.json.
  std::optional<TokenId> numbered_eos() const;

 private:
  std::filesystem::path folder_;
  Json config_;
  Json special_tokens_;
};

}  // namespace endprompt::tokenization
