#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::tokenization {

/// The ranked rules of byte-pair encoding.
class Merges {
 public:
  struct Rule {
    TokenId left;
    TokenId right;
    TokenId merged;
  };

  /// Earlier rules go first. A pair that is listed twice has its later rank.
  explicit Merges(std::span<const Rule> rules = {});

  /// Merges the best-ranked pair, leftmost first, until none is left, in O(n log n). Returns how
  /// many symbols remain at the front of `symbols`.
  size_t apply(std::span<TokenId> symbols) const;

 private:
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  struct Slot {
    TokenId left = 0;
    TokenId right = 0;
    uint32_t rank = kNone;
    TokenId merged = 0;
  };
  struct Workspace;

  /// The slot that holds the pair, or else the vacant one where it belongs.
  size_t slot_of(TokenId left, TokenId right) const;
  size_t apply(std::span<TokenId> symbols, Workspace& workspace) const;

  std::vector<Slot> slots_;
};

}  // namespace endprompt::tokenization
