#include <map>
#include <unordered_map>
#include <utility>

#include "tokenizer/backend.h"
#include "tokenizer/bpe.h"
#include "tokenizer/component.h"
#include "tokenizer/decoder.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/tokenizer_json.h"

namespace endprompt::tokenization {
namespace {

/// The token that the "post_processor" puts before a text.
std::optional<TokenId> leading_token(const Json& component) {
  Json leading = Json::array();
  for (const Json& step : steps_of(component, "processors")) {
    const Json& type = step.at("type");
    if (type == "ByteLevel") continue;  // It only adjusts offsets.
    if (type != "TemplateProcessing") {
      refuse("post_processor", type, "ByteLevel or TemplateProcessing");
    }
    for (const Json& item : step.at("single")) {
      if (item.contains("Sequence")) break;
      const std::string name = item.at("SpecialToken").at("id");
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) leading.push_back(id);
    }
  }
  if (leading.empty()) return std::nullopt;
  if (leading.size() > 1 || !leading[0].is_number_unsigned() ||
      leading[0].get<uint64_t>() > Vocabulary::kLargestId) {
    refuse("post_processor prefix", leading, "one token id");
  }
  return leading[0].get<TokenId>();
}

/// The pipeline of `tokenizers`: added tokens, normalizer, normalized added tokens, pre-tokenizer,
/// model.
class JsonBackend final : public Backend {
 public:
  JsonBackend(TokenizerJson file, const BackendOptions& options)
      : normalizer_(member(file.tree, "normalizer")),
        pre_tokenizer_(member(file.tree, "pre_tokenizer")),
        model_(file.tree.at("model"), Vocabulary(std::move(file.tokens), std::move(file.ids)),
               file.merges, pre_tokenizer_.byte_level()),
        decoder_(member(file.tree, "decoder")),
        bos_(leading_token(member(file.tree, "post_processor"))) {
    read_added_tokens(member(file.tree, "added_tokens"));
    for (const AddedToken& token : options.added_tokens) {
      if (added_ids_.contains(token.spelling) || added_.contains(token.id)) continue;
      raw_tokens_.add(token);
      added_ids_[token.spelling] = token.id;
      added_[token.id] = token;
    }
  }

  void encode(std::string_view text, Place place, Specials specials, Tokens& out) const override {
    const PreTokenizer::Emit encode_word = [&](std::string_view word) { model_.encode(word, out); };
    const auto encode_normalized = [&](std::string_view stretch, Place where) {
      pre_tokenizer_.split(stretch, where, encode_word);
    };
    raw_tokens_.encode(text, place, specials, out, [&](std::string_view stretch, Place where) {
      std::string storage;
      normalized_tokens_.encode(normalizer_.apply(stretch, where, storage), where, specials, out,
                                encode_normalized);
    });
  }

  bool allows_cut(Seam seam) const override {
    if (!raw_tokens_.allows_cut(seam) || !normalizer_.allows_cut(seam) ||
        !normalized_tokens_.allows_cut(seam)) {
      return false;
    }
    const Boundary boundary = pre_tokenizer_.boundary_at(seam);
    return boundary == Boundary::kBetweenWords ||
           (boundary == Boundary::kWithinWord && model_.allows_cut(seam));
  }

  std::string decode(std::span<const TokenId> tokens, bool keep_special) const override {
    Decoder::Pieces pieces;
    for (const TokenId id : tokens) {
      if (const auto added = added_.find(id); added != added_.end()) {
        if (keep_special || !added->second.special) pieces.push_back(added->second.spelling);
      } else if (const auto spelling = model_.vocabulary().spelling(id)) {
        pieces.emplace_back(*spelling);
      }
    }
    return decoder_.decode(std::move(pieces));
  }

  std::optional<TokenId> find(std::string_view spelling) const override {
    const auto added = added_ids_.find(spelling);
    return added != added_ids_.end() ? added->second : model_.vocabulary().find(spelling);
  }

  std::optional<TokenId> bos() const override { return bos_; }
  std::optional<TokenId> eos() const override { return std::nullopt; }

 private:
  void read_added_tokens(const Json& entries) {
    // `tokenizers` numbers new tokens in the order listed, whatever ids the file gives them.
    TokenId next_id = model_.vocabulary().size();
    for (const Json& entry : entries) {
      const std::string content = entry.at("content");
      if (content.empty()) continue;
      if (entry.value("single_word", false)) {
        refuse("single_word on the added token", content, "false");
      }
      const auto known = find(content);
      AddedToken token{.spelling = content,
                       .id = known ? *known : next_id++,
                       .special = entry.value("special", false),
                       .strips_left = entry.value("lstrip", false),
                       .strips_right = entry.value("rstrip", false)};
      const bool normalized = entry.value("normalized", !token.special);
      std::string storage;
      if (normalized) token.spelling = normalizer_.apply(content, Place::kStart, storage);
      (normalized ? normalized_tokens_ : raw_tokens_).add(token);
      added_ids_[content] = token.id;
      added_[token.id] = token;
    }
  }

  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Bpe model_;
  Decoder decoder_;
  std::optional<TokenId> bos_;

  TokenMatcher raw_tokens_;
  TokenMatcher normalized_tokens_;
  std::unordered_map<TokenId, AddedToken> added_;
  std::map<std::string, TokenId, std::less<>> added_ids_;
};

}  // namespace

std::unique_ptr<Backend> read_tokenizer_json(std::string_view contents,
                                             const BackendOptions& options) {
  return std::make_unique<JsonBackend>(parse_tokenizer_json(contents), options);
}

}  // namespace endprompt::tokenization
