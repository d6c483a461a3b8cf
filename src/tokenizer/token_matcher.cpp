#include "tokenizer/token_matcher.h"

namespace endprompt::tokenization {
namespace {

std::string_view strip_front(std::string_view text) {
  while (!text.empty() && is_white_space(character_at(text, 0).code)) {
    text.remove_prefix(character_at(text, 0).size);
  }
  return text;
}

std::string_view strip_back(std::string_view text) {
  while (!text.empty() && is_white_space(character_before(text, text.size()).code)) {
    text.remove_suffix(character_before(text, text.size()).size);
  }
  return text;
}

}  // namespace

void TokenMatcher::add(const AddedToken& token) {
  const std::string_view spelling = token.spelling;
  if (spelling.empty()) return;
  size_t node = 0;
  for (const unsigned char byte : spelling) {
    node = edges_.try_emplace(node << 8 | byte, nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  nodes_[node] = token;
  first_bytes_.set(spelling[0] & 0xFF);
  // Even as text, a special token hides any ordinary one that overlaps it.
  pairs_.add_pairs_of(spelling);
  if (token.special) return;
  ordinary_endings_.insert(character_before(spelling, spelling.size()).code);
  ordinary_strips_ |= token.strips_left || token.strips_right;
}

const AddedToken* TokenMatcher::longest_at(std::string_view text) const {
  const AddedToken* longest = nullptr;
  size_t node = 0;
  for (const unsigned char byte : text) {
    const auto edge = edges_.find(node << 8 | byte);
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto& token = nodes_[node]) longest = &*token;
  }
  return longest;
}

void TokenMatcher::encode(std::string_view text, Place place, Specials specials, Tokens& out,
                          const EncodeText& encode_text) const {
  const bool can_match = specials == Specials::kTokens || !ordinary_endings_.empty();
  size_t done = 0;
  for (size_t at = 0; can_match && at < text.size();) {
    const AddedToken* token = first_bytes_[text[at] & 0xFF] ? longest_at(text.substr(at)) : nullptr;
    const size_t start = at;
    at += token == nullptr ? 1 : token->spelling.size();
    if (token == nullptr || (token->special && specials == Specials::kText)) continue;

    // The previous token may have stripped the white space with which this one begins.
    std::string_view stretch = start > done ? text.substr(done, start - done) : "";
    if (token->strips_left) stretch = strip_back(stretch);
    if (!stretch.empty()) encode_text(stretch, place);
    out.push_back(token->id);
    place = Place::kInside;
    done = token->strips_right ? text.size() - strip_front(text.substr(at)).size() : at;
  }
  if (done < text.size()) encode_text(text.substr(done), place);
}

bool TokenMatcher::allows_cut(const Seam& seam) const {
  if (ordinary_endings_.empty()) return true;
  // Text after a token starts afresh, with a prefix that resumed text would not get.
  return !ordinary_endings_.contains(seam.before) && !pairs_.may_hold(seam.before, seam.after) &&
         !(ordinary_strips_ && is_white_space(seam.before));
}

}  // namespace endprompt::tokenization
