#include "endprompt/base/text.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <utility>
#include <vector>

#include <utf8proc.h>

#include "endprompt/base/error.h"

namespace endprompt {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void require_utf8(std::string_view text, std::string_view origin, int64_t first_line) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (int64_t at = 0, size = std::ssize(text), length = 0; at < size; at += length) {
    utf8proc_int32_t code = bytes[at];
    length = code < 0x80 ? 1 : utf8proc_iterate(bytes + at, size - at, &code);
    if (code <= 0) {
      throw InputError("{}:{}: not UTF-8 text (found byte 0x{:02x}); save it as UTF-8", origin,
                       first_line + std::count(bytes, bytes + at, '\n'), bytes[at]);
    }
  }
}

bool is_blank(std::string_view line) {
  return line.find_first_not_of(" \t\r\n",
                                line.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0) ==
         std::string_view::npos;
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string nearest(std::string_view word, std::span<const std::string> candidates) {
  return std::ranges::min(candidates, {},
                          [&](const std::string& other) { return edit_distance(word, other); });
}

std::string did_you_mean(const std::string& word, std::span<const std::string> candidates) {
  if (candidates.empty()) return "";
  return std::format("; did you mean \"{}\"?", nearest(lower_case(word), candidates));
}

std::string format_bytes(int64_t bytes) {
  const double mebibytes = std::ldexp(static_cast<double>(bytes), -20);
  if (mebibytes >= 1024) return std::format("{:.1f} GiB", mebibytes / 1024);
  return std::format("{:.{}f} MiB", mebibytes, mebibytes < 10 ? 1 : 0);
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return std::format("{}s", whole);
  if (whole < 3600) return std::format("{}m{:02}s", whole / 60, whole % 60);
  return std::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace endprompt
