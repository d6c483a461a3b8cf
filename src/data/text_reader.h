#pragma once

#include <cstdint>
#include <string>

#include "data/byte_stream.h"

namespace endprompt {

/// Reads a file or pipe as it would be if it had been saved plain, with LF and no byte-order mark.
class TextReader {
 public:
  TextReader(const CorpusFile& file, std::span<const std::string> fields);

  /// Appends about `count` more bytes to `text`. False once the file is exhausted.
  bool read(std::string& text, size_t count);

 private:
  void append(std::string& text, std::string_view block);

  std::string name_;
  std::unique_ptr<ByteStream> bytes_;
  int64_t line_ = 1;
  bool at_start_ = true;
  bool after_return_ = false;
};

}  // namespace endprompt
