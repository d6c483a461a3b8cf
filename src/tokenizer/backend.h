#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "endprompt/tokenizer/tokenizer.h"
#include "tokenizer/seam.h"
#include "tokenizer/token_matcher.h"

namespace endprompt::tokenization {

/// One format of tokenizer file.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void encode(std::string_view text, Place place, Specials specials, Tokens& out) const = 0;
  /// Whether corpus text keeps its tokens when it is cut at `seam` and resumed.
  virtual bool allows_cut(Seam seam) const = 0;
  /// Ids outside the vocabulary are left out: a model's output layer is often padded.
  virtual std::string decode(std::span<const TokenId> tokens, bool keep_special) const = 0;

  virtual std::optional<TokenId> find(std::string_view spelling) const = 0;
  virtual std::optional<TokenId> bos() const = 0;
  /// The end token, if the file itself names one.
  virtual std::optional<TokenId> eos() const = 0;
};

/// When SentencePiece's space goes before a text. transformers adds none to a space.
enum class Prefix : uint8_t { kAlways, kUnlessThere, kNever };

/// What the settings add to a tokenizer file. Only the tokens apply to a tokenizer.json.
struct BackendOptions {
  bool add_bos = false;
  /// Whether text that follows a special token gets a leading space.
  bool legacy = false;
  Prefix prefix = Prefix::kAlways;
  std::vector<AddedToken> added_tokens;
};

// These take a file's contents. Their errors leave naming the file to the caller.
std::unique_ptr<Backend> read_tokenizer_json(std::string_view contents,
                                             const BackendOptions& options);
std::unique_ptr<Backend> read_sentencepiece(std::string_view contents,
                                            const BackendOptions& options);

}  // namespace endprompt::tokenization
