#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace endprompt {

using TokenId = int32_t;
using Tokens = std::vector<TokenId>;

/// As `data.tokenizer_settings` and `data.end_token`.
struct TokenizerOptions {
  bool settings = true;
  std::string end_token = "end_of_text";
};

/// A model's tokenizer. All text is valid UTF-8, and every method is safe to call from many
/// threads.
class Tokenizer {
 public:
  /// Reads tokenizer.json, or failing that tokenizer.model, from a Hugging Face folder.
  explicit Tokenizer(const std::filesystem::path& folder, const TokenizerOptions& options = {});
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// Corpus text: no BOS or EOS is added, and the spelling of a special token is ordinary text.
  /// `continues` says that `text` is the rest of a document that was split at `last_cut`.
  Tokens encode(std::string_view text, bool continues = false) const;

  /// As `encode`, but the spelling of a special token stands for that token.
  Tokens encode_prompt(std::string_view text, bool continues = false) const;

  /// The last place at which a document that begins with `text` can be split without changing its
  /// tokens, or 0 if there is none. Long documents are streamed and shared among cores this way.
  /// `text` may end in the middle of a character.
  size_t last_cut(std::string_view text) const;

  std::string decode(std::span<const TokenId> tokens, bool keep_special = true) const;

  /// The token that this tokenizer puts before every prompt, if it puts one there.
  std::optional<TokenId> bos() const;
  /// The token that ends an answer.
  std::optional<TokenId> eos() const;
  /// The token that ends a document. A chat model's EOS ends a turn, and so will not do.
  std::optional<TokenId> end_of_text() const;
  /// The token that is spelled so.
  std::optional<TokenId> find(std::string_view spelling) const;

  const std::filesystem::path& folder() const;
  const TokenizerOptions& options() const;
  /// Its source, or nothing if the model has none.
  const std::string& chat_template() const;

  /// Changes whenever the files that determine the ids change.
  const std::string& fingerprint() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace endprompt
