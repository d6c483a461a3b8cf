#include "data/pieces.h"

#include <algorithm>
#include <format>
#include <utility>

#include "data/examples.h"
#include "data/peek.h"
#include "data/text_reader.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

constexpr size_t kPieceBytes = size_t{64} << 10;
/// Of a row, or of a stretch of text with nowhere to cut: either is held in memory whole.
constexpr size_t kLongestPiece = size_t{256} << 20;
constexpr size_t kNowhere = std::string_view::npos;
constexpr const char* kSpace = " \t\n";

/// Cuts `text` and what follows it into pieces. `read` appends to its argument, and `find_cut`
/// returns a place where the text may be cut, or 0.
template <typename Read, typename FindCut, typename Emit>
void cut_stream(std::string text, Read read, FindCut find_cut, Emit emit) {
  // Reading half as much again as is held keeps the search linear where there is nowhere to cut.
  while (read(text, std::clamp(text.size() / 2, kPieceBytes, kLongestPiece / 16))) {
    if (const size_t cut = text.size() < kPieceBytes / 2 ? 0 : find_cut(text); cut > 0) {
      emit(text.substr(0, cut), /*last=*/false);
      text.erase(0, cut);
    }
  }
  emit(std::move(text), /*last=*/true);
}

/// Looks only near the end. Where that has no cut, what comes before it is unlikely to have one.
size_t late_cut(std::string_view text, const Tokenizer& tokenizer) {
  const size_t from = text.size() - std::min(text.size(), 2 * kPieceBytes);
  const size_t cut = tokenizer.last_cut(text.substr(from));
  return cut == 0 ? 0 : from + cut;
}

/// After the last comma between elements. Those before it are added to `count`.
size_t last_element_end(std::string_view text, std::string_view origin, int64_t& count) {
  size_t cut = 0;
  for (size_t size = 0; (size = end_of_json_value(text.substr(cut), origin)) != kNowhere &&
                        text[cut + size] == ',';) {
    cut += size + 1;
    ++count;
  }
  return cut;
}

/// Stretches end at white space.
void deal_text(const CorpusFile& file, TextReader& reader, const std::function<void(Piece)>& emit) {
  const size_t least = file.deal.stretch_bytes;
  std::string text;
  for (int64_t index = 0, line = 1;; ++index) {
    size_t end = kNowhere;
    while ((end = text.find_first_of(kSpace, least)) == kNowhere &&
           reader.read(text, text.size() / 2 + 1)) {
      if (text.size() > kLongestPiece) {
        throw InputError("{}:{}: unbroken text is over the limit of {}; split it",
                         file.path.string(), line, format_bytes(kLongestPiece));
      }
    }
    if (text.empty()) return;
    std::string stretch = text.substr(0, end);
    text.erase(0, end);
    const int64_t first_line = std::exchange(line, line + std::ranges::count(stretch, '\n'));
    if (file.deal.takes(index))
      emit({&file, Piece::Kind::kText, first_line, std::move(stretch), /*first=*/true,
            /*last=*/true});
  }
}

}  // namespace

void cut_file(const CorpusFile& file, const std::string& text_field, const Tokenizer& tokenizer,
              const std::function<void(Piece)>& emit) {
  using Kind = Piece::Kind;
  CorpusFile known = file;
  known.format = detect_format(file, text_field);
  const bool holds_rows = known.format != DataFormat::kText;
  TextReader reader(known, fields_for(text_field));
  if (!holds_rows && file.deal.hands > 1) return deal_text(file, reader, emit);

  std::string start;
  reader.read(start, kPieceBytes / 2);
  Kind kind = holds_rows ? Kind::kLines : Kind::kText;
  if (const size_t at = start.find_first_not_of(kSpace);
      holds_rows && at != kNowhere && start[at] == '[') {
    kind = Kind::kElements;
    start[at] = ' ';
  }

  if (kind == Kind::kLines && start.starts_with("{\n")) {
    throw InputError(
        "{}:1: is one JSON object over many lines, not rows; name the corpus with a glob that "
        "leaves it out",
        file.path.string());
  }

  int64_t line = 1;
  bool first = true;
  int64_t elements = 0;
  int64_t emitted = 0;
  cut_stream(
      std::move(start), [&](std::string& text, size_t count) { return reader.read(text, count); },
      [&](std::string_view text) {
        const std::string origin = std::format("{}:{}", file.path.string(), line);
        const size_t cut = kind == Kind::kText    ? late_cut(text, tokenizer)
                           : kind == Kind::kLines ? text.rfind('\n') + 1
                                                  : last_element_end(text, origin, elements);
        if (cut == 0 && text.size() > kLongestPiece) {
          throw InputError("{}: {} is over the limit of {}; split it", origin,
                           kind == Kind::kText ? "unbroken text" : "a row",
                           format_bytes(kLongestPiece));
        }
        return cut;
      },
      [&](std::string text, bool last) {
        const int64_t first_line = std::exchange(line, line + std::ranges::count(text, '\n'));
        emit({&file, kind, first_line, std::move(text), std::exchange(first, false), last,
              std::exchange(emitted, elements)});
      });
}

std::vector<std::string> cut_text(std::string_view text, const Tokenizer& tokenizer) {
  std::vector<std::string> parts;
  cut_stream(
      "",
      [&](std::string& held, size_t count) {
        const std::string_view more = text.substr(0, count);
        text.remove_prefix(more.size());
        held += more;
        return !more.empty();
      },
      [&](std::string_view held) { return late_cut(held, tokenizer); },
      [&](std::string part, bool /*last*/) { parts.push_back(std::move(part)); });
  return parts;
}

void for_each_row(const Piece& piece,
                  const std::function<void(std::string_view, const std::string&)>& visit) {
  std::string_view rest = piece.text;
  int64_t line = piece.first_line;
  const auto origin = [&] { return std::format("{}:{}", piece.file->path.native(), line); };
  const auto skip = [&](size_t count) {
    const std::string_view skipped = rest.substr(0, count);
    line += std::ranges::count(skipped, '\n');
    rest.remove_prefix(skipped.size());
  };
  const auto take_row = [&](size_t size, int64_t index) {
    const std::string_view row = rest.substr(0, size);
    if (!is_blank(row) && piece.file->deal.takes(index)) visit(row, origin());
    skip(size);
  };

  if (piece.kind == Piece::Kind::kLines) {
    for (; !rest.empty(); skip(1)) take_row(rest.find('\n'), line);
    return;
  }
  int64_t element = piece.first_element;
  do {
    skip(rest.starts_with(',') ? 1 : 0);
    skip(rest.find_first_not_of(kSpace));
    take_row(end_of_json_value(rest, origin()), element++);
  } while (rest.starts_with(','));
  if (piece.last && !(rest.starts_with(']') && is_blank(rest.substr(1)))) {
    throw InputError("{}: {}", origin(),
                     rest.empty() ? "the JSON array is cut off"
                                  : "expected one JSON array of objects, or one object a line");
  }
}

}  // namespace endprompt
