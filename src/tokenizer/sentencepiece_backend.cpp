#include <cstdint>  // SentencePiece's header needs it, and does not include it.
#include <map>
#include <utility>

#include <sentencepiece_processor.h>

#include "endprompt/base/error.h"
#include "tokenizer/backend.h"
#include "tokenizer/sentencepiece_spec.h"
#include "tokenizer/word_cache.h"

namespace endprompt::tokenization {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

constexpr char32_t kSpaceMark = U'▁';

template <typename Status>
void check(const Status& status) {
  if (status.ok()) return;
  const std::string_view message = status.error_message();
  throw InputError("SentencePiece: {}", repair_utf8(message.substr(0, message.find('\n'))));
}

/// Printable ASCII and the common Han characters, which NFKC neither changes nor joins.
bool nfkc_keeps(char32_t code) {
  return (code >= ' ' && code <= '~') || (code >= 0x4E00 && code <= 0x9FFF);
}

std::optional<TokenId> if_present(int id) { return id >= 0 ? std::optional(id) : std::nullopt; }

class SentencePieceBackend final : public Backend {
 public:
  SentencePieceBackend(std::string_view model, const BackendOptions& options)
      : spec_(model), options_(options) {
    check(opening_.LoadFromSerializedProto(model));
    check(resuming_.LoadFromSerializedProto(without_prefix(model)));
    for (TokenId id = 0; id < opening_.GetPieceSize(); ++id) {
      const std::string& piece = opening_.IdToPiece(id);
      if (valid_prefix(piece) < piece.size()) throw InputError("piece {} is not valid UTF-8", id);
      if (is_special(id)) {
        added_[id] = {.spelling = piece, .id = id, .special = true};
      } else if (!opening_.IsByte(id)) {
        pairs_.add_pairs_of(piece);
      }
    }
    for (const AddedToken& token : options.added_tokens) added_[token.id] = token;
    for (const auto& [id, token] : added_) {
      matcher_.add(token);
      added_ids_[token.spelling] = id;
    }
  }

  void encode(std::string_view text, Place place, Specials specials, Tokens& out) const override {
    matcher_.encode(text, place, specials, out, [&](std::string_view stretch, Place where) {
      const bool opens = where == Place::kStart || (where == Place::kInside && options_.legacy);
      const bool has_space = stretch.starts_with(' ') || stretch.starts_with("▁");
      encode_in_parts(stretch,
                      opens && (options_.prefix == Prefix::kAlways ||
                                (options_.prefix == Prefix::kUnlessThere && !has_space)),
                      out);
    });
  }

  bool allows_cut(Seam seam) const override {
    return matcher_.allows_cut(seam) && model_allows_cut(seam);
  }

  bool model_allows_cut(Seam seam) const {
    // A unigram model sums scores in float from the start of the text, so a cut can tip a tie.
    if (!spec_.is_bpe || spec_.space_as_suffix || !spec_.escapes_spaces) return false;
    if (spec_.has_rules && !(spec_.rules_are_nfkc && nfkc_keeps(seam.before) &&
                             nfkc_keeps(seam.after) && nfkc_keeps(seam.next))) {
      return false;
    }
    // Trimming drops a space on either side of the cut. Only the prefix can put one back.
    if (spec_.trims_spaces && (seam.before == ' ' || seam.before == kSpaceMark ||
                               (seam.after == ' ' && !spec_.adds_prefix))) {
      return false;
    }
    // User-defined pieces are looked for both before and after spaces are marked.
    if (pairs_.may_hold(seam.before, seam.after)) return false;
    seam.replace(' ', kSpaceMark);
    if (pairs_.may_hold(seam.before, seam.after)) return false;
    // Without byte fallback, a run of unknown characters is one token.
    return spec_.byte_fallback || find(to_utf8(seam.after)).has_value();
  }

  std::string decode(std::span<const TokenId> tokens, bool keep_special) const override {
    std::string text;
    Tokens run;
    const auto flush = [&] {
      std::string part;
      check((text.empty() ? opening_ : resuming_).Decode(std::exchange(run, {}), &part));
      text += part;
    };
    for (const TokenId id : tokens) {
      if (const auto added = added_.find(id); added == added_.end()) {
        if (id >= 0 && id < opening_.GetPieceSize()) run.push_back(id);
      } else if (keep_special || !added->second.special) {
        flush();
        text += added->second.spelling;
      }
    }
    flush();
    return text;
  }

  std::optional<TokenId> find(std::string_view spelling) const override {
    if (const auto added = added_ids_.find(spelling); added != added_ids_.end())
      return added->second;
    const TokenId id = opening_.PieceToId(spelling);
    return opening_.IdToPiece(id) == spelling ? std::optional(id) : std::nullopt;
  }

  std::optional<TokenId> bos() const override {
    return options_.add_bos ? if_present(opening_.bos_id()) : std::nullopt;
  }
  std::optional<TokenId> eos() const override { return if_present(opening_.eos_id()); }

 private:
  bool is_special(TokenId id) const { return opening_.IsControl(id) || opening_.IsUnknown(id); }

  /// The library merges a whole text in one queue. Taking every cut there is lets most words come
  /// from the cache instead.
  void encode_in_parts(std::string_view text, bool opens, Tokens& out) const {
    size_t start = 0;
    Character before = character_at(text, 0);
    for (size_t at = before.size; at < text.size(); at += before.size) {
      const Character after = character_at(text, at);
      const size_t end = at + after.size;
      if (end < text.size() &&
          model_allows_cut({before.code, after.code, character_at(text, end).code})) {
        encode_part(text.substr(start, at - start), std::exchange(opens, false), out);
        start = at;
      }
      before = after;
    }
    encode_part(text.substr(start), opens, out);
  }

  void encode_part(std::string_view part, bool opens, Tokens& out) const {
    const bool prefixed = opens || (spec_.trims_spaces && part.starts_with(' '));
    const auto compute = [&] {
      Tokens ids;
      check((prefixed ? opening_ : resuming_).Encode(part, &ids));
      out.insert(out.end(), ids.begin(), ids.end());
    };
    if (opens) return compute();
    cache_.append(part, out, compute);
  }

  SentencePieceSpec spec_;
  BackendOptions options_;
  Processor opening_;
  /// The same model without its prefix.
  Processor resuming_;
  std::map<TokenId, AddedToken> added_;  // With the model's own special tokens.
  std::map<std::string, TokenId, std::less<>> added_ids_;
  TokenMatcher matcher_;
  PairFilter pairs_;
  WordCache cache_;
};

}  // namespace

std::unique_ptr<Backend> read_sentencepiece(std::string_view contents,
                                            const BackendOptions& options) {
  return std::make_unique<SentencePieceBackend>(contents, options);
}

}  // namespace endprompt::tokenization
