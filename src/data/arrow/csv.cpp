#include <arrow/csv/parser.h>

#include "data/arrow/table.h"

namespace endprompt {
namespace {

/// Spreadsheets write semicolons where the comma is the decimal sign, and tabs under any name.
char delimiter_of(std::string_view text, char usual) {
  const std::string_view header = text.substr(0, text.find_first_of("\r\n"));
  const size_t other = header.find_first_of(",;\t");
  return header.contains(usual) || other == std::string_view::npos ? usual : header[other];
}

/// Arrow's parser, without its guesses at types: a text may be "123" or "null".
class Csv : public Table {
 public:
  Csv(const CorpusFile& file, std::span<const std::string> fields, std::unique_ptr<ByteStream> text)
      : Table("CSV", file.deal), text_(std::move(text)) {
    read_more();
    options_.delimiter = delimiter_of(unparsed_, file.format == DataFormat::kTsv ? '\t' : ',');
    options_.invalid_row_handler = [](const arrow::csv::InvalidRow& row) {
      const bool blank = row.text.find_first_not_of(" \t") == std::string_view::npos;
      return blank ? arrow::csv::InvalidRowResult::Skip : arrow::csv::InvalidRowResult::Error;
    };
    options_.newlines_in_values = true;
    if (!parse_block()) return;
    for (const auto& column : cells_) names_.push_back(column.front());
    columns_ = useful_columns(names_, fields);
  }

 private:
  bool advance() override {
    return !cells_.empty() && (++row_ < cells_.front().size() || parse_block());
  }

  TableRow row() const override {
    TableRow result;
    for (const int column : columns_) result[names_[column]] = cells_[column][row_];
    return result;
  }

  /// Reads as much again as is held, so that a long row takes linear time.
  void read_more() {
    constexpr size_t kLongestRow = size_t{256} << 20;
    if (unparsed_.size() > kLongestRow)
      throw std::runtime_error("a row is over the limit of 256 MiB");
    size_t size = unparsed_.size();
    unparsed_.resize(2 * size + (size_t{1} << 16));
    while (!ended_ && size < unparsed_.size()) {
      const size_t count = text_->read(std::span(unparsed_).subspan(size));
      size += count;
      ended_ = count == 0;
    }
    unparsed_.resize(size);
    if (ended_) unparsed_ += '\n';
  }

  bool parse_block() {
    cells_.clear();
    row_ = 0;
    while (true) {
      const int32_t width = names_.empty() ? -1 : static_cast<int32_t>(names_.size());
      arrow::csv::BlockParser parser(options_, width, /*first_row=*/-1, /*max_num_rows=*/INT32_MAX);
      uint32_t parsed = 0;
      check(parser.Parse(unparsed_, &parsed));
      for (int32_t column = 0; parser.num_rows() > 0 && column < parser.num_cols(); ++column) {
        check(parser.VisitColumn(
            column, [&cells = cells_.emplace_back()](const uint8_t* data, uint32_t size,
                                                     auto... /*quoted, missing*/) {
              cells.emplace_back(data, data + size);
              return arrow::Status::OK();
            }));
      }
      unparsed_.erase(0, parsed);
      if (!cells_.empty()) return true;
      if (ended_) {
        if (unparsed_.find_first_not_of('\n') == std::string::npos) return false;
        throw std::runtime_error("a quote is never closed: the file is cut off, or not CSV");
      }
      read_more();
    }
  }

  std::unique_ptr<ByteStream> text_;
  arrow::csv::ParseOptions options_;
  std::string unparsed_;
  bool ended_ = false;
  std::vector<std::string> names_;
  std::vector<int> columns_;
  std::vector<std::vector<std::string>> cells_;  // Of one block, by column.
  size_t row_ = 0;
};

}  // namespace

ByteStream* open_csv(const CorpusFile& file, std::span<const std::string> fields,
                     std::unique_ptr<ByteStream> text) {
  return new Csv(file, fields, std::move(text));
}

}  // namespace endprompt
