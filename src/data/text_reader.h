#pragma once

#include <cstdint>
#include <string>

#include "data/byte_stream.h"

namespace endprompt {

/// Reads a file or pipe as text, and names the file and line of any fault.
class TextReader {
 public:
  TextReader(const CorpusFile& file, std::span<const std::string> fields);

  /// Appends about `count` more bytes to `text`. False once the file is exhausted.
  bool read(std::string& text, size_t count);

 private:
  std::string name_;
  std::unique_ptr<ByteStream> bytes_;
  int64_t line_ = 1;
};

}  // namespace endprompt
