#include "tokenizer/nfc.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <utf8proc.h>

#include "tokenizer/utf8.h"

namespace endprompt::tokenization {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

/// Characters that are kept from utf8proc. All but one joined Unicode in versions 10 to 15, so
/// `tokenizers` neither moves nor composes them. The other is U+11A7, which utf8proc 2.8 swallows
/// after a Hangul syllable.
// clang-format off
constexpr auto kInert = std::to_array<std::pair<char32_t, char32_t>>({
    {0x07FD, 0x07FD},   {0x0898, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},
    {0x0C3C, 0x0C3C},   {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x11A7, 0x11A7},
    {0x1715, 0x1715},   {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},
    {0x10D24, 0x10D27}, {0x10EAB, 0x10EAC}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50},
    {0x10F82, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E},
    {0x11839, 0x1183A}, {0x11930, 0x11943}, {0x119E0, 0x119E0}, {0x11A34, 0x11A34},
    {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D45}, {0x11D97, 0x11D97},
    {0x11F41, 0x11F42}, {0x16FF0, 0x16FF1}, {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136},
    {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF}, {0x1E4EC, 0x1E4EF}});
// clang-format on

bool is_inert(char32_t code) {
  const auto range = std::ranges::lower_bound(kInert, code, {}, [](auto r) { return r.second; });
  return range != kInert.end() && range->first <= code;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(char32_t code, Codes& out) {
  std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                             parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  out.insert(out.end(), parts.begin(), parts.begin() + count);
}

void compose(Codes& codes) {
  // utf8proc orders marks in quadratic time, so that step is done here.
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if(run, codes.end(), combining_class);
    const auto end = std::find_if_not(run, codes.end(), combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
}

std::vector<bool> stability_table() {
  std::vector<bool> stable(0x30000);  // Nothing in the higher planes composes or decomposes.
  Codes codes;
  for (utf8proc_int32_t code = 0; code < std::ssize(stable); ++code) {
    const auto category = utf8proc_category(code);
    const bool is_mark = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC;
    const bool ends_hangul_syllable = code >= 0x1161 && code <= 0x11C2;
    if (is_mark || ends_hangul_syllable) continue;
    codes.clear();
    decompose(code, codes);
    if (codes.size() > 1) compose(codes);
    stable[code] = codes.size() == 1 && codes[0] == code;
  }
  return stable;
}

/// Appends the NFC of the unstable characters from `offset` on, with the `lead` bytes before them.
/// Returns where they end.
size_t normalize_run(std::string_view text, size_t offset, size_t lead, std::string& out) {
  Codes codes;
  const auto flush = [&] {
    compose(codes);
    for (const auto code : codes) out += to_utf8(code);
    codes.clear();
  };
  size_t at = offset - lead;
  while (at < text.size()) {
    const Character character = character_at(text, at);
    if (at > offset && is_nfc_stable(character.code)) break;
    if (is_inert(character.code)) {
      flush();
      out += text.substr(at, character.size);
    } else {
      decompose(character.code, codes);
    }
    at += character.size;
  }
  flush();
  return at;
}

}  // namespace

bool is_nfc_stable(char32_t code) {
  if (code < 0x300) return true;
  static const std::vector<bool> stable = stability_table();
  return code >= stable.size() || stable[code];
}

std::string to_nfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    if (is_nfc_stable(character.code)) {
      at += character.size;
      continue;
    }
    const size_t lead = at > done ? character_before(text, at).size : 0;
    result += text.substr(done, at - lead - done);
    done = at = normalize_run(text, at, lead, result);
  }
  result += text.substr(done);
  return result;
}

}  // namespace endprompt::tokenization
