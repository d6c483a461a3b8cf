#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace endprompt::tokenization {

constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Character {
  char32_t code;  ///< U+FFFD if not valid.
  unsigned size;  ///< In bytes. If not valid, of the longest start of a valid character, or 1.
  bool valid;
};

Character multibyte_character_at(std::string_view text, size_t offset);

inline Character character_at(std::string_view text, size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  return lead < 0x80 ? Character{lead, 1, true} : multibyte_character_at(text, offset);
}

/// The character that ends at `offset`, which is above 0.
Character character_before(std::string_view text, size_t offset);

std::string to_utf8(char32_t code);

/// The length of the longest prefix that is valid UTF-8.
size_t valid_prefix(std::string_view bytes);

/// Puts U+FFFD in place of each invalid sequence.
std::string repair_utf8(std::string_view bytes);

/// Unicode's White_Space property.
bool is_white_space(char32_t code);

}  // namespace endprompt::tokenization
