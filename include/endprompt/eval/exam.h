// Retrieval among look-alikes. One fact alone is found even by a poor extension, so a prompt hides
// many that differ only in their key, and then asks for all of them.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "endprompt/base/math.h"
#include "endprompt/eval/frame.h"
#include "endprompt/infer/engine.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt::eval {

struct Prompt {
  struct Question {
    Range answer;
    int64_t depth;  ///< Which of the exam's depths the fact is nearest to.
  };

  Tokens tokens;
  std::vector<int64_t> positions;
  std::vector<Question> questions;  ///< In the order of their answers.
};

struct ExamShape {
  int64_t length;
  int64_t prompts;  ///< There are more if each has room for fewer facts than there are depths.
  int64_t depths = 1;
  /// Above `length`, positions are spread over this many. Such a prompt is cheap, and shows whether
  /// distance works, but not what many more keys do.
  int64_t spread = 0;
};

/// The facts depend on `seed` and not on the length. They are hidden in `text`, repeated as needed
/// from a random place, or in made-up sentences if that is empty.
std::vector<Prompt> make_exam(const Tokenizer& tokenizer, std::span<const TokenId> text,
                              const Frame& frame, ExamShape shape, int64_t seed);

struct Mark {
  bool right;   ///< Greedy decoding would have given every token of the answer.
  double loss;  ///< For each of those tokens.
};

/// One for each question, from one prefill. Each is answered after the right answers to those
/// before it.
std::vector<Mark> mark(const infer::Engine& engine, const Prompt& prompt);

}  // namespace endprompt::eval
