// The module for tables: Parquet and Arrow here, and CSV beside it.

#include <numeric>

#include <arrow/api.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/visit_array_inline.h>
#include <parquet/arrow/reader.h>
#include <parquet/schema.h>

#include "data/arrow/table.h"

namespace endprompt {
namespace {

TableRow cell_of(const arrow::Array& column, int64_t row);

/// A value that JSON has no form for becomes an object that names its type, for the row's reader to
/// refuse.
struct Cell {
  int64_t row;
  TableRow value;

  template <typename Column>
  arrow::Status Visit(const Column& column) {  // NOLINT(readability-identifier-naming): Arrow's.
    using Type = Column::TypeClass;
    if constexpr (arrow::is_base_binary_type<Type>() || arrow::is_binary_view_like_type<Type>()) {
      value = column.GetView(row);
    } else if constexpr (arrow::is_number_type<Type>() || arrow::is_boolean_type<Type>()) {
      value = column.Value(row);
    } else if constexpr (arrow::is_list_like_type<Type>()) {
      const auto items = column.value_slice(row);
      value = TableRow::array();
      for (int64_t i = 0; i < items->length(); ++i) value.push_back(cell_of(*items, i));
    } else if constexpr (std::is_same_v<Type, arrow::StructType>) {
      for (int i = 0; i < column.num_fields(); ++i) {
        // A table gives every struct the fields of all of them.
        if (column.field(i)->IsValid(row))
          value[column.type()->field(i)->name()] = cell_of(*column.field(i), row);
      }
      if (value.is_null()) value = TableRow::object();
    } else if constexpr (std::is_same_v<Type, arrow::DictionaryType>) {
      value = cell_of(*column.dictionary(), column.GetValueIndex(row));
    } else if constexpr (std::is_same_v<Type, arrow::ExtensionType>) {
      value = cell_of(*column.storage(), row);
      if (column.extension_type()->extension_name() == "arrow.json")
        value = TableRow::parse(value.get<std::string>());
    } else {
      value = {{"type", column.type()->name()}};
    }
    return arrow::Status::OK();
  }
};

TableRow cell_of(const arrow::Array& column, int64_t row) {
  Cell cell{row};
  if (column.IsValid(row)) arrow::VisitArrayInline(column, &cell).Warn();
  return cell.value;
}

class Batches : public Table {
 public:
  Batches(const char* format, const CorpusFile& file, std::span<const std::string> fields)
      : Table(format, file.deal), fields_(std::from_range, fields) {}

 protected:
  /// Null at the end.
  virtual std::shared_ptr<arrow::RecordBatch> next_batch() = 0;

 private:
  bool advance() final {
    for (++row_; batch_ == nullptr || row_ >= batch_->num_rows(); row_ = 0) {
      batch_ = next_batch();
      if (batch_ == nullptr) return false;
      batch_ =
          checked(batch_->SelectColumns(useful_columns(batch_->schema()->field_names(), fields_)));
      check(batch_->ValidateFull());
    }
    return true;
  }

  TableRow row() const final {
    TableRow result = TableRow::object();
    for (int i = 0; i < batch_->num_columns(); ++i)
      result[batch_->column_name(i)] = cell_of(*batch_->column(i), row_);
    return result;
  }

  std::vector<std::string> fields_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t row_ = 0;
};

class Parquet : public Batches {
 public:
  Parquet(const CorpusFile& file, std::span<const std::string> fields)
      : Batches("Parquet", file, fields) {
    // A few rows and pages at a time: a row group can be the whole file.
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties rows;
    rows.set_batch_size(64);
    rows.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(file.path, /*memory_map=*/false, pages));
    file_ = checked(builder.properties(rows)->Build());

    const auto metadata = file_->parquet_reader()->metadata();
    std::vector<std::string> names(metadata->num_columns());
    for (int i = 0; std::string& name : names)
      name = metadata->schema()->GetColumnRoot(i++)->name();
    std::vector<int> groups(metadata->num_row_groups());
    std::ranges::iota(groups, 0);
    batches_ = checked(file_->GetRecordBatchReader(groups, useful_columns(names, fields)));
  }

 private:
  std::shared_ptr<arrow::RecordBatch> next_batch() override { return checked(batches_->Next()); }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

/// `datasets` writes Arrow's stream format, and most other tools its file format.
class Ipc : public Batches {
 public:
  Ipc(const CorpusFile& file, std::span<const std::string> fields)
      : Batches("Arrow", file, fields) {
    constexpr std::string_view kFileMagic = "ARROW1";
    const auto input = checked(arrow::io::ReadableFile::Open(file.path));
    if (checked(input->Read(kFileMagic.size()))->ToString() == kFileMagic) {
      file_ = checked(arrow::ipc::RecordBatchFileReader::Open(input));
    } else {
      check(input->Seek(0));
      stream_ = checked(arrow::ipc::RecordBatchStreamReader::Open(input));
    }
  }

 private:
  std::shared_ptr<arrow::RecordBatch> next_batch() override {
    if (stream_) return checked(stream_->Next());
    return next_ < file_->num_record_batches() ? checked(file_->ReadRecordBatch(next_++)) : nullptr;
  }

  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  int next_ = 0;
};

}  // namespace

ByteStream* endprompt_open_table(const CorpusFile& file, std::span<const std::string> fields,
                                 ByteStream* text) {
  if (text != nullptr) return open_csv(file, fields, std::unique_ptr<ByteStream>(text));
  if (file.format == DataFormat::kArrow) return new Ipc(file, fields);
  return new Parquet(file, fields);
}

}  // namespace endprompt
