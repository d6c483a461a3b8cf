#include "tokenizer/tokenizer_json.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace endprompt::tokenization {
namespace {

/// Receives the parser's events. It builds the tree, but diverts the two tables.
class Reader {
 public:
  explicit Reader(TokenizerJson& file) : file_(file) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
  bool binary(const Json::binary_t& value) { return scalar(value); }

  bool number_unsigned(uint64_t value) {
    if (table_ != Table::kVocab || value > Vocabulary::kLargestId) return scalar(value);
    file_.tokens.push_back(key_);
    file_.ids.push_back(static_cast<TokenId>(value));
    return true;
  }

  bool string(const std::string& value) {
    if (table_ == Table::kMergePair) {
      file_.merges.push_back(value);
      return true;
    }
    if (table_ != Table::kMerges || std::ranges::count(value, ' ') != 1) return scalar(value);
    const size_t space = value.find(' ');
    file_.merges.push_back(std::string_view(value).substr(0, space));
    file_.merges.push_back(std::string_view(value).substr(space + 1));
    return true;
  }

  bool key(const std::string& name) {
    key_ = name;
    return true;
  }

  bool start_object(size_t /*size*/) { return open(Json::object(), "vocab", Table::kVocab); }
  bool end_object() { return close(); }

  bool start_array(size_t /*size*/) {
    if (table_ != Table::kMerges) return open(Json::array(), "merges", Table::kMerges);
    table_ = Table::kMergePair;
    pair_start_ = file_.merges.size();
    return true;
  }

  bool end_array() {
    if (table_ != Table::kMergePair) return close();
    if (const size_t count = file_.merges.size() - pair_start_; count != 2) {
      throw InputError("model.merges[{}]: expected two tokens, found {}", pair_start_ / 2, count);
    }
    table_ = Table::kMerges;
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) {
    throw InputError("not valid JSON: {}", describe(error));
  }

 private:
  enum class Table : uint8_t { kNone, kVocab, kMerges, kMergePair };

  /// Puts a value in the tree. One that gets here from inside a table does not belong there.
  Json& place(Json value) {
    if (table_ == Table::kVocab) {
      throw InputError("model.vocab: expected an id from 0 to {} for {}, found {}",
                       Vocabulary::kLargestId, excerpt(key_), excerpt(value));
    }
    if (table_ != Table::kNone) {
      throw InputError("model.merges[{}]: expected two tokens, found {}", file_.merges.size() / 2,
                       excerpt(value));
    }
    if (open_.empty()) return file_.tree = std::move(value);
    Json& parent = *open_.back();
    return (parent.is_array() ? parent.emplace_back() : parent[key_]) = std::move(value);
  }

  bool scalar(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json container, std::string_view table_key, Table table) {
    // Copying a tree and opening a Sequence both recurse.
    constexpr size_t kDeepest = 64;
    if (open_.size() == kDeepest) throw InputError("nested more than {} levels deep", kDeepest);
    open_.push_back(&place(std::move(container)));
    if (open_.size() == 2) in_model_ = key_ == "model";
    if (open_.size() == 3 && in_model_ && key_ == table_key) table_ = table;
    return true;
  }

  bool close() {
    open_.pop_back();
    table_ = Table::kNone;
    return true;
  }

  TokenizerJson& file_;
  std::vector<Json*> open_;
  std::string key_;
  bool in_model_ = false;
  Table table_ = Table::kNone;
  size_t pair_start_ = 0;
};

}  // namespace

TokenizerJson parse_tokenizer_json(std::string_view text) {
  TokenizerJson file;
  Reader reader(file);
  Json::sax_parse(text, &reader);
  return file;
}

}  // namespace endprompt::tokenization
