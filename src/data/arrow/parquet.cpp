// The Parquet module. It gives rows as JSON Lines, so that all formats share one meaning of a row.

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <arrow/api.h>
#include <arrow/visit_array_inline.h>
#include <nlohmann/json.hpp>
#include <parquet/arrow/reader.h>
#include <parquet/schema.h>

#include "data/byte_stream.h"

namespace endprompt {
namespace {

using Json = nlohmann::json;

void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error("not readable as Parquet: " + status.message());
}

template <typename T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

Json cell_of(const arrow::Array& column, int64_t row);

/// Texts, integers, flags and lists are what a row can use. Any other value becomes an object that
/// names its type, for the row's reader to refuse.
struct Cell {
  int64_t row;
  Json value;

  template <typename Column>
  arrow::Status Visit(const Column& column) {  // NOLINT(readability-identifier-naming): Arrow's.
    using Type = Column::TypeClass;
    if constexpr (arrow::is_base_binary_type<Type>() || arrow::is_binary_view_like_type<Type>()) {
      value = column.GetView(row);
    } else if constexpr (arrow::is_integer_type<Type>() || arrow::is_boolean_type<Type>()) {
      value = column.Value(row);
    } else if constexpr (arrow::is_list_like_type<Type>()) {
      const auto items = column.value_slice(row);
      value = Json::array();
      for (int64_t i = 0; i < items->length(); ++i) value.push_back(cell_of(*items, i));
    } else if constexpr (std::is_same_v<Type, arrow::DictionaryType>) {
      value = cell_of(*column.dictionary(), column.GetValueIndex(row));
    } else {
      value = {{"type", column.type()->name()}};
    }
    return arrow::Status::OK();
  }
};

Json cell_of(const arrow::Array& column, int64_t row) {
  Cell cell{row};
  if (column.IsValid(row)) check(arrow::VisitArrayInline(column, &cell));
  return cell.value;
}

class Parquet : public ByteStream {
 public:
  Parquet(const char* path, std::span<const std::string> fields) {
    // A few rows and pages at a time: a row group can be the whole file.
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties rows;
    rows.set_batch_size(64);
    rows.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(path, /*memory_map=*/false, pages));
    file_ = checked(builder.properties(rows)->Build());

    const auto metadata = file_->parquet_reader()->metadata();
    std::vector<int> columns;
    for (int i = 0; i < metadata->num_columns(); ++i) {
      if (std::ranges::count(fields, metadata->schema()->GetColumnRoot(i)->name()) > 0)
        columns.push_back(i);
    }
    std::vector<int> groups(metadata->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    // Without a useful column, all are read, so that the refusal can name them.
    batches_ = checked(columns.empty() ? file_->GetRecordBatchReader(groups)
                                       : file_->GetRecordBatchReader(groups, columns));
  }

  size_t read(std::span<char> out) override {
    if (unread_.empty()) unread_ = line_ = next_line();
    const size_t count = unread_.copy(out.data(), out.size());
    unread_.remove_prefix(count);
    return count;
  }

 private:
  std::string next_line() {
    while (batch_ == nullptr || row_ == batch_->num_rows()) {
      batch_ = checked(batches_->Next());
      row_ = 0;
      if (batch_ == nullptr) return "";
    }
    Json row = Json::object();
    for (int i = 0; i < batch_->num_columns(); ++i)
      row[batch_->column_name(i)] = cell_of(*batch_->column(i), row_);
    ++row_;
    return row.dump() + '\n';
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t row_ = 0;
  std::string line_;
  std::string_view unread_;
};

}  // namespace

ByteStream* endprompt_open_parquet(const char* path, std::span<const std::string> fields) {
  return new Parquet(path, fields);
}

}  // namespace endprompt
