#pragma once

#include <optional>
#include <string>

namespace endprompt {

/// The lines of a file or pipe, as they come.
class LineReader {
 public:
  /// "-" is stdin.
  explicit LineReader(const std::string& path);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  /// Whether all of it is there already.
  bool is_a_file() const;
  /// file:line, of the last line.
  std::string origin() const;

  /// Nothing at the end, nor if no whole line has come and it may not `wait`.
  std::optional<std::string> next(bool wait);

 private:
  std::string name_;
  int descriptor_;
  std::string unread_;
  bool ended_ = false;
  int64_t lines_ = 0;
};

}  // namespace endprompt
