#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace endprompt {

/// Reads a file or pipe as it would be if it had been saved with LF and no byte-order mark.
class TextReader {
 public:
  explicit TextReader(const std::filesystem::path& path);

  /// Appends about `count` more bytes to `text`. False once the file is exhausted.
  bool read(std::string& text, size_t count);

 private:
  std::filesystem::path path_;
  std::ifstream stream_;
  bool at_start_ = true;
};

}  // namespace endprompt
