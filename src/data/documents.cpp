#include "endprompt/data/documents.h"

#include <algorithm>
#include <ranges>

#include "data/examples.h"
#include "data/pieces.h"
#include "endprompt/base/parallel.h"
#include "endprompt/base/text.h"
#include "endprompt/data/rows.h"
#include "endprompt/data/stream.h"

namespace endprompt {
namespace {

using Rows = DocumentFormat::Rows;

/// This much is read before the cores are set to work on it.
constexpr size_t kBatchBytes = size_t{8} << 20;

class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, const DocumentFormat& format)
      : tokenizer_(tokenizer), format_(format) {}

  std::vector<Passage> encode(const Piece& piece) const {
    const std::string& name = piece.file->path.native();
    try {
      require_utf8(piece.text, name, piece.first_line);
    } catch (const InputError& error) {
      if (piece.file->format) throw;
      throw InputError("{}, or set data.format if it is a table", error.what());
    }
    if (piece.kind == Piece::Kind::kText) {
      if (format_.rows == Rows::kExamples)
        throw InputError("{}: is plain text, where chats or prompts with responses are expected",
                         name);
      return {{checked(tokenizer_.encode(piece.text, !piece.first), name), piece.last}};
    }
    if (format_.rows == Rows::kExamples) return encode_examples(piece);
    std::vector<Passage> passages;
    for_each_row(piece, [&](std::string_view text, const std::string& origin) {
      const bool bare = text[text.find_first_not_of(" \t\n")] == '"';
      passages.push_back(encode_row(
          bare ? Json{{format_.text_field, parse_value(text, origin)}} : parse_row(text, origin),
          origin));
    });
    return passages;
  }

 private:
  /// A piece's chats go to the template together.
  std::vector<Passage> encode_examples(const Piece& piece) const {
    std::vector<Passage> passages;
    std::vector<hf::ChatRow> chats;
    std::vector<size_t> places;
    for_each_row(piece, [&](std::string_view text, const std::string& origin) {
      const Json row = parse_row(text, origin);
      Passage& passage = passages.emplace_back(Passage{.is_row = true});
      if (format_.chat && suits_template(row)) {
        chats.push_back({std::string(text), origin});
        places.push_back(passages.size() - 1);
      } else if (needs_template(row)) {
        throw InputError("{}: a row with {} needs a chat template, and the model has none", origin,
                         field_names(row));
      } else {
        passage.tokens =
            checked(encode_example(row, origin, tokenizer_, format_.vocab_size), origin);
      }
    });
    if (chats.empty()) return passages;
    for (const auto& [place, row, tokens] :
         std::views::zip(places, chats, encode_chats(chats, *format_.chat, tokenizer_)))
      passages[place].tokens = checked(tokens, row.origin);
    return passages;
  }

  Passage encode_row(const Json& row, const std::string& origin) const {
    const bool whole = format_.rows == Rows::kSamples && has_field(row, "input_ids");
    const std::string_view text = whole ? "" : read_text(row, format_.text_field, origin);
    Tokens tokens;
    try {
      if (!text.empty()) tokens = encode_long(text);
    } catch (const InputError& error) {  // An escape can spell half a surrogate pair.
      throw InputError("{}: {}", origin, error.what());
    }
    if (!text.empty()) return {checked(std::move(tokens), origin)};
    if (!row.contains(format_.text_field) && !row.contains("input_ids")) {
      throw InputError("{}: no \"{}\" field (found {}); {}", origin, format_.text_field,
                       field_names(row),
                       is_example(row) ? "chats need an entry of data.files to themselves"
                                       : "set data.text_field");
    }
    Passage passage{.tokens = without_padding(
                        read_token_ids(row, "input_ids", format_.vocab_size, origin), row, origin),
                    .is_row = whole};
    if (whole && std::ssize(passage.tokens) > format_.sample_length) {
      throw InputError(
          "{}: tail trains on rows as they are, and this one has {} tokens; raise "
          "data.sequence_length from {}",
          origin, passage.tokens.size(), format_.sample_length);
    }
    return passage;
  }

  /// A row far longer than a piece is the only work in its batch, and is shared out in its turn.
  Tokens encode_long(std::string_view text) const {
    if (text.size() < kBatchBytes) return tokenizer_.encode(text);
    const std::vector<std::string> parts = cut_text(text, tokenizer_);
    std::vector<Tokens> encoded(parts.size());
    parallel_tasks(std::ssize(parts),
                   [&](int64_t i) { encoded[i] = tokenizer_.encode(parts[i], i > 0); });
    Tokens tokens;
    for (const Tokens& part : encoded) tokens.insert(tokens.end(), part.begin(), part.end());
    return tokens;
  }

  Tokens checked(Tokens tokens, std::string_view origin) const {
    for (const TokenId token : tokens)
      require_in_vocabulary(stream::token_of(token), format_.vocab_size, origin);
    return tokens;
  }

  const Tokenizer& tokenizer_;
  const DocumentFormat& format_;
};

}  // namespace

void read_documents(std::span<const CorpusFile> files, const Tokenizer& tokenizer,
                    const DocumentFormat& format,
                    const std::function<void(const Passage&)>& consume) {
  const Encoder encoder(tokenizer, format);
  std::vector<Piece> batch;
  size_t batch_bytes = 0;
  const auto flush = [&] {
    std::vector<std::vector<Passage>> passages(batch.size());
    parallel_tasks(std::ssize(batch), [&](int64_t i) { passages[i] = encoder.encode(batch[i]); });
    for (const auto& of_piece : passages) std::ranges::for_each(of_piece, std::cref(consume));
    batch.clear();
    batch_bytes = 0;
  };
  for (const CorpusFile& file : files) {
    if (file.hub) file.hub->fetch(file.path);
    cut_file(file, format.text_field, tokenizer, [&](Piece piece) {
      if (piece.text.size() >= kBatchBytes) flush();
      batch_bytes += piece.text.size() + sizeof(Piece);
      batch.push_back(std::move(piece));
      if (batch_bytes >= kBatchBytes) flush();
    });
  }
  flush();
}

}  // namespace endprompt
