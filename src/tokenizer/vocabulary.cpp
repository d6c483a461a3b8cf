#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace endprompt::tokenization {

Vocabulary::Vocabulary(StringList tokens, Tokens ids)
    : tokens_(std::move(tokens)),
      ids_(std::move(ids)),
      entry_by_slot_(std::bit_ceil(2 * ids_.size() + 1), kVacant),
      entry_by_id_(ids_.empty() ? 0 : std::ranges::max(ids_) + 1, kVacant) {
  for (int32_t entry = 0; entry < size(); ++entry) {
    entry_by_slot_[slot_of(tokens_[entry])] = entry;
    entry_by_id_[ids_[entry]] = entry;
  }
}

size_t Vocabulary::slot_of(std::string_view token) const {
  const size_t mask = entry_by_slot_.size() - 1;
  size_t slot = std::hash<std::string_view>{}(token)&mask;
  while (entry_by_slot_[slot] != kVacant && tokens_[entry_by_slot_[slot]] != token) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

std::optional<TokenId> Vocabulary::find(std::string_view token) const {
  const int32_t entry = entry_by_slot_[slot_of(token)];
  return entry == kVacant ? std::nullopt : std::optional(ids_[entry]);
}

std::optional<std::string_view> Vocabulary::spelling(TokenId id) const {
  if (id < 0 || id >= std::ssize(entry_by_id_) || entry_by_id_[id] == kVacant) return std::nullopt;
  return tokens_[entry_by_id_[id]];
}

}  // namespace endprompt::tokenization
