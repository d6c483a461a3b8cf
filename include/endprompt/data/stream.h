// The token stream. Most of it is plain token ids. Rows that are trained on as they are, rather
// than joined and cut, carry marks in their high bits and are padded to whole samples.

#pragma once

#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::stream {

inline constexpr TokenId kStartsRow = 1 << 28;
inline constexpr TokenId kNoLoss = 1 << 29;
inline constexpr TokenId kPadding = 1 << 30;

constexpr TokenId token_of(TokenId cell) { return cell & (kStartsRow - 1); }

/// The tokens alone.
inline Tokens unmarked(Tokens cells) {
  std::erase(cells, kPadding);
  for (TokenId& cell : cells) cell = token_of(cell);
  return cells;
}

}  // namespace endprompt::stream
