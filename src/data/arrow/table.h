#pragma once

#include <stdexcept>

#include <arrow/result.h>
#include <nlohmann/json.hpp>

#include "data/byte_stream.h"

namespace endprompt {

/// It keeps the order of its fields, which a chat template prints.
using TableRow = nlohmann::ordered_json;

/// A table as JSON Lines, so that all formats share one meaning of a row.
class Table : public ByteStream {
 public:
  Table(const char* format, Deal deal) : format_(format), deal_(std::move(deal)) {}

  size_t read(std::span<char> out) final {
    if (unread_.empty()) next_line();
    const size_t count = unread_.copy(out.data(), out.size());
    unread_.remove_prefix(count);
    return count;
  }

 protected:
  /// Moves to the next row, if there is one.
  virtual bool advance() = 0;
  virtual TableRow row() const = 0;

  void check(const arrow::Status& status) const {
    if (!status.ok())
      throw std::runtime_error(std::string("not readable as ") + format_ + ": " + status.message());
  }
  template <typename T>
  T checked(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

 private:
  void next_line() {
    line_.clear();
    while (advance()) {
      // A row of another hand keeps its line, and is spared the conversion.
      const bool taken = deal_.takes(++lines_);
      line_ += taken ? row().dump() + '\n' : "\n";
      if (taken) break;
    }
    unread_ = line_;
  }

  const char* format_;
  Deal deal_;
  int64_t lines_ = 0;
  std::string line_;
  std::string_view unread_;
};

/// The places of the `names` that are among `fields`. Without any, it is all of them, so that a
/// refusal can name them.
inline std::vector<int> useful_columns(std::span<const std::string> names,
                                       std::span<const std::string> fields) {
  std::vector<int> all;
  std::vector<int> useful;
  for (const std::string& name : names) {
    all.push_back(static_cast<int>(all.size()));
    if (std::ranges::contains(fields, name)) useful.push_back(all.back());
  }
  return useful.empty() ? all : useful;
}

ByteStream* open_csv(const CorpusFile& file, std::span<const std::string> fields,
                     std::unique_ptr<ByteStream> text);

}  // namespace endprompt
