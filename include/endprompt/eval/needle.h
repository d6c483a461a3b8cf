#pragma once

#include <cstdint>
#include <span>

#include "endprompt/base/random.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::eval {

/// A text with a random code hidden in it, which ends by asking for the code and giving it.
struct NeedleSample {
  Tokens tokens;
  int64_t answer_start;
};

/// Exactly `length` tokens. `depth` runs from 0, the start, to 1, just before the question. The
/// haystack is `text`, repeated as needed from a random place, or made-up sentences if that is
/// empty.
NeedleSample make_needle_sample(const Tokenizer& tokenizer, std::span<const TokenId> text,
                                int64_t length, double depth, Random random);

}  // namespace endprompt::eval
