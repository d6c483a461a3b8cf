#include "endprompt/data/documents.h"

#include <algorithm>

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
    require_utf8(piece.text, name, piece.first_line);
    if (piece.kind == Piece::Kind::kText) {
      if (format_.rows == Rows::kExamples)
        throw InputError("{}: is plain text, and sft needs rows with a prompt and a response",
                         name);
      return {{checked(tokenizer_.encode(piece.text, !piece.first), name), piece.last}};
    }
    std::vector<Passage> passages;
    for_each_row(piece, [&](const Json& row, const std::string& origin) {
      passages.push_back(encode_row(row, origin));
    });
    return passages;
  }

 private:
  Passage encode_row(const Json& row, const std::string& origin) const {
    if (format_.rows == Rows::kExamples) {
      return {
          .tokens = checked(encode_example(row, origin, tokenizer_, format_.vocab_size), origin),
          .is_row = true};
    }
    const bool whole = format_.rows == Rows::kSamples && has_field(row, "input_ids");
    const std::string_view text = whole ? "" : read_text(row, format_.text_field, origin);
    if (!text.empty()) return {checked(encode_long(text), origin)};
    if (!row.contains(format_.text_field) && !row.contains("input_ids")) {
      throw InputError("{}: no \"{}\" field (found {}); set data.text_field", origin,
                       format_.text_field, field_names(row));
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
  const std::vector<std::string> fields =
      format.rows == Rows::kExamples
          ? std::vector<std::string>(kExampleFields.begin(), kExampleFields.end())
          : std::vector<std::string>{format.text_field, "input_ids", "attention_mask"};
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
    cut_file(file, fields, tokenizer, [&](Piece piece) {
      if (piece.text.size() >= kBatchBytes) flush();
      batch_bytes += piece.text.size() + sizeof(Piece);
      batch.push_back(std::move(piece));
      if (batch_bytes >= kBatchBytes) flush();
    });
  }
  flush();
}

}  // namespace endprompt
