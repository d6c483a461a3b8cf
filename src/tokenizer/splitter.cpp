#include "tokenizer/splitter.h"

#include <algorithm>
#include <array>
#include <format>
#include <string>

#include "tokenizer/component.h"

namespace endprompt::tokenization {
namespace {

constexpr std::string_view kGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kLlama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::array kKnownPatterns{kGpt2, kLlama3, kQwen2, kTekken};

/// Pairs that no match of a known pattern can hold: the end of a run of letters, the end of a
/// number, and a symbol before a digit or a space. The patterns never look behind, and look ahead
/// only from white space, with which no pair begins. So neither side depends on the other.
constexpr std::string_view kKnownBreaks =
    R"(\p{L}[^\p{L}\p{M}]|\p{N}\P{N}|[^\s\p{L}\p{N}][\p{N} ])";

}  // namespace

Splitter Splitter::from_json(const Json& step) {
  // In the order of Behavior.
  constexpr std::array kNames{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
                              "Contiguous"};
  const auto name = std::ranges::find(kNames, step.at("behavior").get<std::string>());
  if (name == kNames.end()) {
    refuse("Split behavior", step.at("behavior"), "Isolated, Removed, MergedWith... or Contiguous");
  }
  Splitter splitter(pattern_of(step), static_cast<Behavior>(name - kNames.begin()));
  splitter.invert_ = step.value("invert", false);

  const bool keeps_matches = splitter.behavior_ == Behavior::kIsolated ||
                             (splitter.behavior_ == Behavior::kRemoved && splitter.invert_);
  if (keeps_matches && std::ranges::count(kKnownPatterns, step.at("pattern").value("Regex", ""))) {
    splitter.breaks_at(kKnownBreaks, Boundary::kUnknown);
  }
  return splitter;
}

Splitter Splitter::gpt2() {
  return Splitter(Pattern::regex(kGpt2), Behavior::kIsolated)
      .breaks_at(kKnownBreaks, Boundary::kUnknown);
}

Splitter Splitter::digits(bool individually) {
  return Splitter(Pattern::regex(individually ? R"(\p{N})" : R"(\p{N}+)"), Behavior::kIsolated)
      .breaks_at(individually ? R"(\p{N})" : R"(\p{N}\P{N}|\P{N}\p{N})", Boundary::kWithinWord);
}

Splitter Splitter::before(char32_t marker) {
  return Splitter(Pattern::literal(to_utf8(marker)), Behavior::kWithNext)
      .breaks_at(std::format(R"([\s\S]\x{{{:X}}})", uint32_t{marker}), Boundary::kWithinWord);
}

Splitter& Splitter::breaks_at(std::string_view pairs, Boundary elsewhere) {
  breaks_ = Pattern::regex(pairs);
  elsewhere_ = elsewhere;
  return *this;
}

Boundary Splitter::boundary_at(const Seam& seam) const {
  const bool breaks = breaks_ && breaks_->occurs_in(to_utf8(seam.before) + to_utf8(seam.after));
  return breaks ? Boundary::kBetweenWords : elsewhere_;
}

}  // namespace endprompt::tokenization
