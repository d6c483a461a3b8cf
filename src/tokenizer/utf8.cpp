#include "tokenizer/utf8.h"

#include <array>

#include <utf8proc.h>

namespace endprompt::tokenization {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

Character multibyte_character_at(std::string_view text, size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  if (lead < 0xC2 || lead > 0xF4) return {kReplacementCharacter, 1, false};
  const unsigned size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (unsigned i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    const unsigned byte = offset + i < text.size() ? text[offset + i] & 0xFF : 0;
    if (byte < low || byte > high) return {kReplacementCharacter, i, false};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, size, true};
}

Character character_before(std::string_view text, size_t offset) {
  size_t start = offset - 1;
  while (start > 0 && offset - start < 4 && is_continuation(text[start])) --start;
  const Character character = character_at(text.substr(0, offset), start);
  return start + character.size == offset ? character : Character{kReplacementCharacter, 1, false};
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

size_t valid_prefix(std::string_view bytes) {
  size_t offset = 0;
  while (offset < bytes.size()) {
    const Character character = character_at(bytes, offset);
    if (!character.valid) break;
    offset += character.size;
  }
  return offset;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_prefix(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += to_utf8(kReplacementCharacter);
    bytes.remove_prefix(valid + character_at(bytes, valid).size);
  }
}

bool is_white_space(char32_t code) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

}  // namespace endprompt::tokenization
