#include "endprompt/tokenizer/tokenizer.h"

#include <format>
#include <limits>

#include "endprompt/base/file.h"
#include "endprompt/base/hash.h"
#include "tokenizer/backend.h"
#include "tokenizer/component.h"

namespace endprompt {
namespace {

using namespace tokenization;

Json read_json_if_present(const fs::path& path) {
  return fs::exists(path) ? read_json(path) : Json::object();
}

fs::path tokenizer_file(const fs::path& folder) {
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  throw InputError("{}: has no tokenizer.json or tokenizer.model", folder.string());
}

std::unique_ptr<Backend> read_backend(const fs::path& file, std::string_view contents,
                                      SentencePieceOptions options) {
  return blame(file, [&] {
    try {
      return file.extension() == ".json" ? read_tokenizer_json(contents)
                                         : read_sentencepiece(contents, options);
    } catch (const InputError& error) {
      throw InputError("{}: {}", file.string(), error.what());
    }
  });
}

/// The token that a file names as "eos_token", if the vocabulary has it.
std::optional<TokenId> named_eos(const fs::path& file, const Backend& backend) {
  const Json settings = read_json_if_present(file);
  const Json& token = member(settings, "eos_token");
  if (token.is_null()) return std::nullopt;
  const Json& spelling = token.is_object() ? member(token, "content") : token;
  if (!spelling.is_string()) {
    throw InputError("{}: eos_token: expected a token, found {}", file.string(), excerpt(token));
  }
  return backend.find(spelling.get<std::string>());
}

std::optional<TokenId> numbered_eos(const fs::path& file) {
  const Json config = read_json_if_present(file);
  const Json& ids = member(config, "eos_token_id");
  if (ids.empty()) return std::nullopt;
  const Json& id = ids.is_array() ? ids.front() : ids;
  if (!id.is_number_unsigned() || id.get<uint64_t>() > std::numeric_limits<TokenId>::max()) {
    throw InputError("{}: eos_token_id: expected an id, found {}", file.string(), excerpt(id));
  }
  return id.get<TokenId>();
}

std::optional<TokenId> find_eos(const fs::path& folder, const Backend& backend) {
  if (const auto id = named_eos(folder / "tokenizer_config.json", backend)) return id;
  if (const auto id = named_eos(folder / "special_tokens_map.json", backend)) return id;
  if (const auto id = numbered_eos(folder / "config.json")) return id;
  return backend.eos();
}

Tokens encode_with(const Backend& backend, std::string_view text, Place place, Specials specials) {
  // Checked once here, because every later stage reads the text without checking.
  if (const size_t valid = valid_prefix(text); valid < text.size()) {
    throw InputError("text is not valid UTF-8 at byte {}", valid);
  }
  Tokens tokens;
  tokens.reserve(text.size() / 3);
  backend.encode(text, place, specials, tokens);
  return tokens;
}

}  // namespace

struct Tokenizer::Impl {
  std::unique_ptr<Backend> backend;
  std::optional<TokenId> eos;
  std::string fingerprint;
};

Tokenizer::Tokenizer(const fs::path& folder) : impl_(std::make_unique<Impl>()) {
  const fs::path file = tokenizer_file(folder);
  const std::string contents = read_file(file);
  const Json settings = read_json_if_present(folder / "tokenizer_config.json");
  const SentencePieceOptions options{.add_bos = member(settings, "add_bos_token") != false,
                                     .legacy = member(settings, "legacy") == true};
  impl_->backend = read_backend(file, contents, options);
  impl_->eos = find_eos(folder, *impl_->backend);
  const std::string rest =
      std::format("{} {} {}", bos().value_or(-1), eos().value_or(-1), options.legacy);
  impl_->fingerprint = Hasher().add(contents).add(rest).digest();
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokens Tokenizer::encode(std::string_view text, bool continues) const {
  const Place place = continues ? Place::kResumed : Place::kStart;
  return encode_with(*impl_->backend, text, place, Specials::kText);
}

Tokens Tokenizer::encode_prompt(std::string_view text) const {
  return encode_with(*impl_->backend, text, Place::kStart, Specials::kTokens);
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

std::optional<TokenId> Tokenizer::bos() const { return impl_->backend->bos(); }
std::optional<TokenId> Tokenizer::eos() const { return impl_->eos; }
const std::string& Tokenizer::fingerprint() const { return impl_->fingerprint; }

}  // namespace endprompt
