#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tokenizer/utf8.h"

struct pcre2_real_code_8;

namespace endprompt::tokenization {

/// A compiled search pattern. The text it is given must be valid UTF-8: that is not checked again.
class Pattern {
 public:
  static Pattern literal(std::string_view text);
  /// Takes the Oniguruma syntax of tokenizer.json, and refuses what PCRE2 would read differently.
  static Pattern regex(std::string_view source);

  bool occurs_in(std::string_view text) const { return find(text, 0).has_value(); }

  /// Covers `text` with calls of `visit(part, is_match)`, in order. Only a match can be empty.
  template <typename Visit>
  void partition(std::string_view text, Visit&& visit) const {
    size_t done = 0;
    for (size_t from = 0; from <= text.size();) {
      const auto match = find(text, from);
      if (!match) break;
      if (match->begin > done) visit(text.substr(done, match->begin - done), false);
      // An empty match does not count where the previous match ended.
      if (match->end > done || from == 0) {
        visit(text.substr(match->begin, match->end - match->begin), true);
      }
      from = done = match->end;
      if (done == text.size()) break;
      if (match->begin == done) from += character_at(text, done).size;
    }
    if (done < text.size()) visit(text.substr(done), false);
  }

  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  struct Match {
    size_t begin;
    size_t end;
  };

  Pattern(std::string_view source, std::string_view translated, uint32_t options);
  std::optional<Match> find(std::string_view text, size_t from) const;

  std::string source_;
  std::shared_ptr<pcre2_real_code_8> code_;
  bool jit_;
};

}  // namespace endprompt::tokenization
