#include "endprompt/tokenizer/tokenizer.h"

#include <algorithm>
#include <format>
#include <limits>

#include "endprompt/base/file.h"
#include "endprompt/base/hash.h"
#include "tokenizer/backend.h"
#include "tokenizer/settings.h"

namespace endprompt {
namespace {

using namespace tokenization;

fs::path tokenizer_file(const fs::path& folder) {
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  throw InputError("{}: has no tokenizer.json or tokenizer.model", folder.string());
}

std::unique_ptr<Backend> read_backend(const fs::path& file, std::string_view contents,
                                      const BackendOptions& options) {
  return blame(file, [&] {
    try {
      return file.extension() == ".json" ? read_tokenizer_json(contents, options)
                                         : read_sentencepiece(contents, options);
    } catch (const InputError& error) {
      throw InputError("{}: {}", file.string(), error.what());
    }
  });
}

/// The first token that the files name for `role` and that the vocabulary has.
std::optional<TokenId> named_token(const Settings& settings, const char* role,
                                   const Backend& backend) {
  for (const std::string& spelling : settings.spellings(role)) {
    if (const auto id = backend.find(spelling)) return id;
  }
  return std::nullopt;
}

std::optional<TokenId> find_end_of_text(const std::string& wanted, std::optional<TokenId> eos,
                                        const Backend& backend) {
  if (wanted == "eos") return eos;
  if (wanted != "end_of_text") {
    if (const auto id = backend.find(wanted)) return id;
    throw InputError("data.end_token: expected end_of_text, eos or one token, found {}",
                     excerpt(wanted));
  }
  Tokens ends;
  for (const char* spelling : {"<|end_of_text|>", "<|endoftext|>", "</s>"}) {
    // Only a special token decodes to nothing.
    const auto id = backend.find(spelling);
    if (id && backend.decode({&*id, 1}, /*keep_special=*/false).empty()) ends.push_back(*id);
  }
  return !eos || ends.empty() || std::ranges::contains(ends, *eos) ? eos : ends.front();
}

Tokens encode_with(const Backend& backend, std::string_view text, bool continues,
                   Specials specials) {
  // Checked once here, because every later stage reads the text without checking.
  if (const size_t valid = valid_prefix(text); valid < text.size()) {
    throw InputError("text is not valid UTF-8 at byte {}", valid);
  }
  Tokens tokens;
  tokens.reserve(text.size() / 3);
  backend.encode(text, continues ? Place::kResumed : Place::kStart, specials, tokens);
  return tokens;
}

}  // namespace

struct Tokenizer::Impl {
  fs::path folder;
  TokenizerOptions options;
  std::unique_ptr<Backend> backend;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::optional<TokenId> end_of_text;
  std::string chat_template;
  std::string fingerprint;
};

Tokenizer::Tokenizer(const fs::path& folder, const TokenizerOptions& options)
    : impl_(std::make_unique<Impl>(folder, options)) {
  const fs::path file = tokenizer_file(folder);
  const std::string contents = read_file(file);
  const Settings settings(folder);
  BackendOptions extra{.add_bos = settings["add_bos_token"] != false,
                       .legacy = settings["legacy"] == true};
  if (options.settings && settings.present()) {
    extra.prefix = settings["add_prefix_space"] == false ? Prefix::kNever : Prefix::kUnlessThere;
  }
  if (options.settings) extra.added_tokens = settings.added_tokens();
  impl_->backend = read_backend(file, contents, extra);
  const Backend& backend = *impl_->backend;

  impl_->bos = backend.bos();
  if (!impl_->bos && options.settings && settings.ask_for_bos())
    impl_->bos = named_token(settings, "bos_token", backend);
  impl_->eos = named_token(settings, "eos_token", backend)
                   .or_else([&] { return settings.numbered_eos(); })
                   .or_else([&] { return backend.eos(); });
  impl_->end_of_text = find_end_of_text(options.end_token, impl_->eos, backend);
  impl_->chat_template = settings.chat_template();

  Hasher hasher;
  hasher.add(contents).add(std::format("{} {} {} {} {}", bos().value_or(-1), eos().value_or(-1),
                                       end_of_text().value_or(-1), extra.legacy,
                                       int(extra.prefix)));
  for (const auto& [spelling, id, special, left, right] : extra.added_tokens)
    hasher.add(std::format("{} {} {} {} {}", spelling, id, special, left, right));
  impl_->fingerprint = hasher.digest();
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokens Tokenizer::encode(std::string_view text, bool continues) const {
  return encode_with(*impl_->backend, text, continues, Specials::kText);
}

Tokens Tokenizer::encode_prompt(std::string_view text, bool continues) const {
  return encode_with(*impl_->backend, text, continues, Specials::kTokens);
}

size_t Tokenizer::last_cut(std::string_view text) const {
  Character after{};  // Not valid, like whatever lies past the end.
  Character next{};
  for (size_t cut = text.size(); cut > 0;) {
    const Character before = character_before(text, cut);
    if (before.valid && after.valid && next.valid &&
        impl_->backend->allows_cut({before.code, after.code, next.code})) {
      return cut;
    }
    next = after;
    after = before;
    cut -= before.size;
  }
  return 0;
}

std::string Tokenizer::decode(std::span<const TokenId> tokens, bool keep_special) const {
  return impl_->backend->decode(tokens, keep_special);
}

std::optional<TokenId> Tokenizer::bos() const { return impl_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return impl_->eos; }
std::optional<TokenId> Tokenizer::end_of_text() const { return impl_->end_of_text; }

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  return impl_->backend->find(spelling);
}

const fs::path& Tokenizer::folder() const { return impl_->folder; }
const TokenizerOptions& Tokenizer::options() const { return impl_->options; }
const std::string& Tokenizer::chat_template() const { return impl_->chat_template; }
const std::string& Tokenizer::fingerprint() const { return impl_->fingerprint; }

}  // namespace endprompt
