#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "endprompt/base/json.h"
#include "tokenizer/pattern.h"
#include "tokenizer/seam.h"

namespace endprompt::tokenization {

/// What splitting into words does at a seam.
enum class Boundary : uint8_t {
  kBetweenWords,  ///< A word ends there, and each side splits alone as it does in the whole.
  kWithinWord,    ///< Likewise, except that one word runs across the seam.
  kUnknown,
};

/// Splits text into words at the matches of a pattern.
class Splitter {
 public:
  /// The "Split" pre-tokenizer.
  static Splitter from_json(const Json& step);
  /// The split that is built into the "ByteLevel" pre-tokenizer.
  static Splitter gpt2();
  static Splitter digits(bool individually);
  /// Begins a word at every `marker`.
  static Splitter before(char32_t marker);

  /// Calls `emit` with each word, in order. None is empty.
  template <typename Emit>
  void split(std::string_view text, Emit&& emit) const {
    std::string_view word = text.substr(0, 0);
    bool was_match = false;
    pattern_.partition(text, [&](std::string_view part, bool found) {
      const bool is_match = found != invert_;
      if (joins(was_match, is_match)) {
        word = {word.data(), word.size() + part.size()};
      } else {
        if (!word.empty()) emit(word);
        word = is_match && behavior_ == Behavior::kRemoved ? part.substr(0, 0) : part;
      }
      was_match = is_match;
    });
    if (!word.empty()) emit(word);
  }

  Boundary boundary_at(const Seam& seam) const;

 private:
  enum class Behavior : uint8_t { kIsolated, kRemoved, kWithPrevious, kWithNext, kContiguous };

  Splitter(Pattern pattern, Behavior behavior)
      : pattern_(std::move(pattern)), behavior_(behavior) {}

  /// Whether a part of the text goes on the word that holds the part before it.
  bool joins(bool was_match, bool is_match) const {
    return (behavior_ == Behavior::kWithPrevious && !was_match && is_match) ||
           (behavior_ == Behavior::kWithNext && was_match && !is_match) ||
           (behavior_ == Behavior::kContiguous && was_match == is_match);
  }

  Splitter& breaks_at(std::string_view pairs, Boundary elsewhere);

  Pattern pattern_;
  Behavior behavior_;
  bool invert_ = false;
  /// Matches the two characters of a seam if that is sure to lie between words.
  std::optional<Pattern> breaks_;
  Boundary elsewhere_ = Boundary::kUnknown;
};

}  // namespace endprompt::tokenization
