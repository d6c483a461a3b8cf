#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::tokenization {

/// Many short strings in one allocation.
class StringList {
 public:
  void push_back(std::string_view text) {
    bytes_ += text;
    offsets_.push_back(bytes_.size());
  }
  size_t size() const { return offsets_.size() - 1; }
  std::string_view operator[](size_t index) const {
    return {bytes_.data() + offsets_[index], offsets_[index + 1] - offsets_[index]};
  }

 private:
  std::string bytes_;
  std::vector<size_t> offsets_{0};
};

/// Tokens and their ids, both ways.
class Vocabulary {
 public:
  /// Ids index a table, so a damaged one must not be able to claim gigabytes.
  static constexpr TokenId kLargestId = (1 << 24) - 1;

  /// `ids[i]`, from 0 to kLargestId, is the id of `tokens[i]`.
  Vocabulary(StringList tokens, Tokens ids);

  TokenId size() const { return static_cast<TokenId>(ids_.size()); }
  std::optional<TokenId> find(std::string_view token) const;
  std::optional<std::string_view> spelling(TokenId id) const;

  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (size_t entry = 0; entry < ids_.size(); ++entry) visit(tokens_[entry], ids_[entry]);
  }

 private:
  static constexpr int32_t kVacant = -1;

  /// The slot that holds `token`, or else the vacant one where it belongs.
  size_t slot_of(std::string_view token) const;

  StringList tokens_;
  Tokens ids_;
  std::vector<int32_t> entry_by_slot_;
  std::vector<int32_t> entry_by_id_;
};

}  // namespace endprompt::tokenization
