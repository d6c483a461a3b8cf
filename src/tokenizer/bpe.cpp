#include "tokenizer/bpe.h"

#include <algorithm>
#include <format>
#include <utility>

#include "tokenizer/byte_letters.h"
#include "tokenizer/component.h"

namespace endprompt::tokenization {

Bpe::Bpe(const Json& model, Vocabulary vocabulary, const StringList& merges, bool byte_level)
    : vocabulary_(std::move(vocabulary)),
      byte_level_(byte_level),
      ignore_merges_(member(model, "ignore_merges") == true),
      fuse_unknown_(member(model, "fuse_unk") == true),
      divisible_(!ignore_merges_) {
  if (model.value("type", "BPE") != "BPE") refuse("model", model.at("type"), "BPE");
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, key);
    if (!value.is_null() && value != 0 && value != Json("")) refuse(key, value, "null");
  }
  if (vocabulary_.size() == 0) throw InputError("model.vocab has no tokens");
  if (!model.at("merges").is_array()) refuse("model.merges", model.at("merges"), "a list");
  if (const Json& token = member(model, "unk_token"); !token.is_null()) {
    unknown_token_ = token.get<std::string>();
  }
  index_letters(member(model, "byte_fallback") == true);
  read_merges(merges);
}

void Bpe::index_letters(bool byte_fallback) {
  vocabulary_.for_each([&](std::string_view token, TokenId id) {
    if (token.empty()) return;
    const Character letter = character_at(token, 0);
    if (letter.size != token.size()) return;
    if (letter.code >= letter_ids_.size()) letter_ids_.resize(letter.code + 1, kAbsent);
    letter_ids_[letter.code] = id;
  });
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    const auto id = vocabulary_.find(std::format("<0x{:02X}>", byte));
    byte_ids_[byte] = byte_fallback && id ? *id : kAbsent;
  }
  has_all_bytes_ = std::ranges::count(byte_ids_, kAbsent) == 0;
}

void Bpe::read_merges(const StringList& merges) {
  std::vector<Merges::Rule> rules;
  rules.reserve(merges.size() / 2);
  const auto require = [&](std::string_view token) {
    const auto id = vocabulary_.find(token);
    if (id && !token.empty()) return *id;
    throw InputError("model.merges[{}] needs the token {}, which is not in model.vocab",
                     rules.size(), excerpt(token));
  };
  // Such a token is not spelled as the text it stands for, so its joints cannot be read off it.
  const auto is_stand_in = [&](std::string_view token) {
    return token == unknown_token_ || (token.size() == 6 && token.starts_with("<0x"));
  };
  std::string merged;
  for (size_t i = 0; i < merges.size(); i += 2) {
    const std::string_view left = merges[i];
    const std::string_view right = merges[i + 1];
    rules.push_back({require(left), require(right), require(merged.assign(left).append(right))});
    joints_.add(character_before(left, left.size()).code, character_at(right, 0).code);
    if (is_stand_in(left) || is_stand_in(right)) divisible_ = false;
  }
  merges_ = Merges(rules);
}

Character Bpe::letter_at(std::string_view word, size_t offset) const {
  return byte_level_ ? Character{letter_of(word[offset]), 1, true} : character_at(word, offset);
}

bool Bpe::separable(char32_t left, char32_t right) const {
  // An unknown letter is dropped or fused, which lets text on its two sides meet.
  return !joints_.may_hold(left, right) &&
         (has_all_bytes_ || (id_of(left) != kAbsent && id_of(right) != kAbsent));
}

bool Bpe::allows_cut(const Seam& seam) const {
  if (!divisible_) return false;
  if (!byte_level_) return separable(seam.before, seam.after);
  return separable(letter_of(to_utf8(seam.before).back()), letter_of(to_utf8(seam.after).front()));
}

void Bpe::encode(std::string_view word, Tokens& out) const {
  // A SentencePiece-style "word" is a whole document. Dividing it wherever no rule can reach across
  // leaves parts that are short enough to be cached.
  size_t start = 0;
  if (divisible_ && word.size() > WordCache::kLongestWord) {
    Character left = letter_at(word, 0);
    for (size_t at = left.size; at < word.size(); at += left.size) {
      const Character right = letter_at(word, at);
      if (separable(left.code, right.code)) {
        encode_part(word.substr(start, at - start), out);
        start = at;
      }
      left = right;
    }
  }
  encode_part(word.substr(start), out);
}

void Bpe::encode_part(std::string_view part, Tokens& out) const {
  cache_.append(part, out, [&] {
    if (const auto id = ignore_merges_ ? find_whole(part) : std::nullopt) return out.push_back(*id);
    const size_t start = out.size();
    append_letters(part, out);
    out.resize(start + merges_.apply(std::span(out).subspan(start)));
  });
}

std::optional<TokenId> Bpe::find_whole(std::string_view word) const {
  if (!byte_level_) return vocabulary_.find(word);
  std::string spelling;
  for (const char byte : word) spelling += to_utf8(letter_of(byte));
  return vocabulary_.find(spelling);
}

void Bpe::append_letters(std::string_view word, Tokens& out) const {
  // As in `tokenizers`, an unknown token is held back past any bytes that follow it.
  bool holds_unknown = false;
  const auto release_unknown = [&] {
    if (std::exchange(holds_unknown, false)) out.push_back(unknown_id());
  };
  for (size_t at = 0; at < word.size();) {
    const Character letter = letter_at(word, at);
    at += letter.size;
    if (const TokenId id = id_of(letter.code); id != kAbsent) {
      release_unknown();
      out.push_back(id);
    } else if (!append_bytes(letter.code, out) && unknown_token_) {
      if (!fuse_unknown_) release_unknown();
      holds_unknown = true;
    }
  }
  release_unknown();
}

bool Bpe::append_bytes(char32_t letter, Tokens& out) const {
  const std::string bytes = to_utf8(letter);
  const auto id_of_byte = [&](unsigned char byte) { return byte_ids_[byte]; };
  if (std::ranges::count(bytes, kAbsent, id_of_byte) > 0) return false;
  std::ranges::transform(bytes, std::back_inserter(out), id_of_byte);
  return true;
}

TokenId Bpe::unknown_id() const {
  // Not checked on loading, since working tokenizers name an unk_token that they never need.
  const std::string token = unknown_token_.value_or("");
  if (const auto id = vocabulary_.find(token)) return *id;
  throw InputError("tokenizer.json: the text needs unk_token {}, which is not in model.vocab",
                   excerpt(token));
}

}  // namespace endprompt::tokenization
