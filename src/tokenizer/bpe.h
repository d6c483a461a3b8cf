#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "endprompt/base/json.h"
#include "tokenizer/merges.h"
#include "tokenizer/seam.h"
#include "tokenizer/vocabulary.h"
#include "tokenizer/word_cache.h"

namespace endprompt::tokenization {

/// The "model" of tokenizer.json. It reads a word as letters, which are its characters or, at byte
/// level, the stand-ins for its bytes.
class Bpe {
 public:
  /// `merges` holds the left and the right token of each rule in turn.
  Bpe(const Json& model, Vocabulary vocabulary, const StringList& merges, bool byte_level);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  void encode(std::string_view word, Tokens& out) const;

  /// Whether a word has the same tokens when it is encoded in two parts.
  bool allows_cut(const Seam& seam) const;

 private:
  static constexpr TokenId kAbsent = -1;

  void index_letters(bool byte_fallback);
  void read_merges(const StringList& merges);

  Character letter_at(std::string_view word, size_t offset) const;
  TokenId id_of(char32_t letter) const {
    return letter < letter_ids_.size() ? letter_ids_[letter] : kAbsent;
  }
  bool separable(char32_t left, char32_t right) const;

  void encode_part(std::string_view part, Tokens& out) const;
  std::optional<TokenId> find_whole(std::string_view word) const;
  void append_letters(std::string_view word, Tokens& out) const;
  bool append_bytes(char32_t letter, Tokens& out) const;
  TokenId unknown_id() const;

  Vocabulary vocabulary_;
  bool byte_level_;
  bool ignore_merges_;
  bool fuse_unknown_;
  std::optional<std::string> unknown_token_;

  Tokens letter_ids_;
  std::array<TokenId, 256> byte_ids_{};
  bool has_all_bytes_ = false;

  Merges merges_;
  /// The letters that meet when some rule merges two tokens.
  PairFilter joints_;
  /// Whether `joints_` tells the whole story of what can bind two letters.
  bool divisible_;
  WordCache cache_;
};

}  // namespace endprompt::tokenization
