#pragma once

#include <string>
#include <string_view>

namespace endprompt::tokenization {

/// The settings in a tokenizer.model that decide where text can be cut. The library does not
/// install the header through which it would tell them.
struct SentencePieceSpec {
  /// `model` is a serialized ModelProto.
  explicit SentencePieceSpec(std::string_view model);

  bool is_bpe = false;
  bool byte_fallback = false;
  bool space_as_suffix = false;

  /// Whether characters are rewritten, and if so whether by one of the library's NFKC rule sets.
  bool has_rules = false;
  bool rules_are_nfkc = false;
  bool adds_prefix = true;
  bool trims_spaces = true;
  bool escapes_spaces = true;
};

/// The same model, but one that puts no space before the text.
std::string without_prefix(std::string_view model);

}  // namespace endprompt::tokenization
