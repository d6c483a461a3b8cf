#pragma once

#include <string>
#include <string_view>

namespace endprompt::tokenization {

/// Normalization Form C as `tokenizers` computes it, which is with the tables of Unicode 9.
std::string to_nfc(std::string_view text);

/// Whether NFC leaves a character as it is, and never joins it to the text before it.
bool is_nfc_stable(char32_t code);

}  // namespace endprompt::tokenization
