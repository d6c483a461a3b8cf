#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "endprompt/tokenizer/tokenizer.h"
#include "tokenizer/seam.h"

namespace endprompt::tokenization {

/// A token that is found by its spelling, before the model sees the text.
struct AddedToken {
  std::string spelling;
  TokenId id = 0;
  bool special = false;
  bool strips_left = false;
  bool strips_right = false;
};

/// What the spelling of a special token stands for.
enum class Specials : uint8_t { kText, kTokens };

/// Finds added tokens in text: leftmost first, and the longest of those.
class TokenMatcher {
 public:
  using EncodeText = std::function<void(std::string_view text, Place place)>;

  void add(const AddedToken& token);

  /// Appends the tokens it finds to `out`, and calls `encode_text` on each stretch around them.
  void encode(std::string_view text, Place place, Specials specials, Tokens& out,
              const EncodeText& encode_text) const;

  /// Whether corpus text has the same tokens and stretches when it is cut.
  bool allows_cut(const Seam& seam) const;

 private:
  const AddedToken* longest_at(std::string_view text) const;

  /// A trie. Node 0 is the root, and an edge's key is its node << 8 | its byte.
  std::vector<std::optional<AddedToken>> nodes_{1};
  std::unordered_map<size_t, size_t> edges_;
  std::bitset<256> first_bytes_;

  PairFilter pairs_;
  /// The last character of each token that counts in corpus text.
  std::unordered_set<char32_t> ordinary_endings_;
  bool ordinary_strips_ = false;
};

}  // namespace endprompt::tokenization
