#pragma once

#include <array>
#include <cstdint>
#include <optional>

// Byte-level vocabularies spell every byte as a visible character.
namespace endprompt::tokenization {

/// Visible Latin-1 stands for itself. The other 68 bytes take U+0100 onwards, in order.
inline constexpr auto kByteLetters = [] {
  std::array<char32_t, 256> letters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : spare++;
  }
  return letters;
}();

inline char32_t letter_of(char byte) { return kByteLetters[static_cast<uint8_t>(byte)]; }

inline std::optional<char> byte_of(char32_t letter) {
  static constexpr auto kBytes = [] {
    std::array<std::optional<char>, 0x100 + 68> bytes{};
    for (int byte = 0; byte < 256; ++byte) bytes[kByteLetters[byte]] = static_cast<char>(byte);
    return bytes;
  }();
  return letter < kBytes.size() ? kBytes[letter] : std::nullopt;
}

}  // namespace endprompt::tokenization
