#pragma once

#include <cstdint>
#include <format>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

namespace endprompt {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Refuses text that is not UTF-8 or holds a NUL byte, as UTF-16 and binary files do. The error
/// names `origin` and the line, counted from `first_line`.
void require_utf8(std::string_view text, std::string_view origin, int64_t first_line = 1);

/// Whether a line of a file holds only white space, after any byte-order mark.
bool is_blank(std::string_view line);

/// Lowers ASCII letters only.
std::string lower_case(std::string text);

/// The candidate that is the fewest single-character edits away from `word`.
std::string nearest(std::string_view word, std::span<const std::string> candidates);

/// `; did you mean "x"?`, with the nearest candidate, if there are any.
std::string did_you_mean(const std::string& word, std::span<const std::string> candidates);

/// The items as `std::format` writes them, with `separator` between them.
std::string join(const auto& items, std::string_view separator) {
  std::string text;
  for (std::string_view before; const auto& item : items) {
    std::format_to(std::back_inserter(text), "{}{}", before, item);
    before = separator;
  }
  return text;
}

/// "812 MiB", "61.3 GiB".
std::string format_bytes(int64_t bytes);
/// "42s", "3m05s", "14h30m".
std::string format_duration(double seconds);

}  // namespace endprompt
