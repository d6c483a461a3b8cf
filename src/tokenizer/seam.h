#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tokenizer/utf8.h"

namespace endprompt::tokenization {

/// Where a stretch of text stands in its document, which decides whether it is given a prefix.
enum class Place : uint8_t {
  kStart,    ///< It opens the document.
  kInside,   ///< It follows an added token or a word.
  kResumed,  ///< It follows a cut, so any prefix went to the text before the cut.
};

/// The characters around a candidate cut: `before | after next`. Each stage of a tokenizer judges a
/// cut from these alone, and passes them on as the next stage would see them.
struct Seam {
  char32_t before;
  char32_t after;
  char32_t next;

  void replace(char32_t from, char32_t to) {
    for (char32_t* code : {&before, &after, &next}) {
      if (*code == from) *code = to;
    }
  }
};

/// The pairs of characters that some token holds side by side. It is a one-hash Bloom filter, small
/// enough to consult at every character: a false "yes" only forgoes a cut.
class PairFilter {
 public:
  void add(char32_t left, char32_t right) { bits_[slot(left, right)] = true; }

  void add_pairs_of(std::string_view token) {
    for (size_t at = 0; at < token.size(); at += character_at(token, at).size) {
      if (at > 0) add(character_before(token, at).code, character_at(token, at).code);
    }
  }

  bool may_hold(char32_t left, char32_t right) const { return bits_[slot(left, right)]; }

 private:
  static constexpr int kSlotBits = 19;

  static size_t slot(uint64_t left, uint64_t right) {
    return (left << 21 | right) * 0x9E3779B97F4A7C15 >> (64 - kSlotBits);
  }

  std::vector<bool> bits_ = std::vector<bool>(size_t{1} << kSlotBits);
};

}  // namespace endprompt::tokenization
