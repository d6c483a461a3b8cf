#include "endprompt/data/documents.h"

#include <algorithm>
#include <utility>

#include "data/text_reader.h"
#include "endprompt/base/parallel.h"
#include "endprompt/base/text.h"
#include "endprompt/data/rows.h"

namespace endprompt {
namespace {

/// Text is shared among cores in pieces of about this size.
constexpr size_t kPieceBytes = size_t{64} << 10;
/// This much is read before the cores are set to work on it.
constexpr size_t kBatchBytes = size_t{8} << 20;

/// A piece of a file: whole JSON lines, or a stretch of one document's text.
struct Piece {
  const CorpusFile* file;
  int64_t first_line;
  std::string text;
  bool is_rows;
  bool continues = false;
  bool ends_document = true;
};

/// Cuts a stream of text into pieces. `read` appends to its argument, and `find_cut` returns a
/// place where the text may be cut, or 0.
template <typename Read, typename FindCut, typename Emit>
void cut_stream(Read read, FindCut find_cut, Emit emit) {
  std::string text;
  // Reading as much again as is held keeps the search linear where there is nowhere to cut.
  while (read(text, std::max(kPieceBytes, text.size()))) {
    if (text.size() < kPieceBytes / 2) continue;
    if (const size_t cut = find_cut(text); cut > 0) {
      emit(text.substr(0, cut), /*last=*/false);
      text.erase(0, cut);
    }
  }
  emit(std::move(text), /*last=*/true);
}

class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, const DocumentFormat& format)
      : tokenizer_(tokenizer), format_(format) {}

  std::vector<Passage> encode(const Piece& piece) const {
    const std::string& name = piece.file->path.native();
    require_utf8(piece.text, name, piece.first_line);
    if (!piece.is_rows) {
      return {{checked(tokenizer_.encode(piece.text, piece.continues), name), piece.ends_document}};
    }
    std::vector<Passage> passages;
    std::string_view rest = piece.text;
    for (int64_t number = piece.first_line; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (is_blank(line)) continue;
      const std::string origin = fmt::format("{}:{}", name, number);
      passages.push_back({encode_row(parse_row(line, origin), origin)});
    }
    return passages;
  }

 private:
  Tokens encode_row(const Json& row, const std::string& origin) const {
    const auto text = row.find(format_.text_field);
    if (text != row.end() && text->is_string()) {
      return checked(encode_long(text->get_ref<const std::string&>()), origin);
    }
    if (text != row.end() && !text->is_null()) {
      throw InputError("{}: \"{}\" should be text, found {}", origin, text.key(), excerpt(*text));
    }
    if (text != row.end() || row.contains("input_ids"))
      return read_token_ids(row, "input_ids", format_.vocab_size, origin);
    Json fields = Json::array();
    for (const auto& field : row.items()) fields.push_back(field.key());
    throw InputError("{}: no \"{}\" field (found {}); set data.text_field", origin,
                     format_.text_field, excerpt(fields));
  }

  /// A row far longer than a piece is the only work in its batch, and is shared out in its turn.
  Tokens encode_long(std::string_view text) const {
    if (text.size() < kBatchBytes) return tokenizer_.encode(text);
    std::vector<std::string> parts;
    cut_stream(
        [&](std::string& held, size_t count) {
          const std::string_view more = text.substr(0, count);
          text.remove_prefix(more.size());
          held += more;
          return !more.empty();
        },
        [&](std::string_view held) { return tokenizer_.last_cut(held); },
        [&](std::string part, bool /*last*/) { parts.push_back(std::move(part)); });
    std::vector<Tokens> encoded(parts.size());
    parallel_tasks(std::ssize(parts),
                   [&](int64_t i) { encoded[i] = tokenizer_.encode(parts[i], i > 0); });
    Tokens tokens;
    for (const Tokens& part : encoded) tokens.insert(tokens.end(), part.begin(), part.end());
    return tokens;
  }

  Tokens checked(Tokens tokens, std::string_view origin) const {
    for (const TokenId token : tokens) require_in_vocabulary(token, format_.vocab_size, origin);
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
    const bool is_rows = file.format == FileFormat::kJsonLines;
    TextReader reader(file.path);
    int64_t line = 1;
    bool continues = false;
    cut_stream([&](std::string& text, size_t count) { return reader.read(text, count); },
               [&](std::string_view text) {
                 return is_rows ? text.rfind('\n') + 1 : tokenizer.last_cut(text);
               },
               [&](std::string text, bool last) {
                 if (text.size() >= kBatchBytes) flush();
                 const int64_t first_line =
                     std::exchange(line, line + std::ranges::count(text, '\n'));
                 batch_bytes += text.size() + sizeof(Piece);
                 batch.push_back({&file, first_line, std::move(text), is_rows, continues, last});
                 continues = true;
                 if (batch_bytes >= kBatchBytes) flush();
               });
  }
  flush();
}

}  // namespace endprompt
