#pragma once

#include <memory>
#include <span>
#include <string>

#include "endprompt/data/corpus_files.h"

namespace endprompt {

/// The contents of a file, unpacked. Faults are thrown as their bare cause, without the file's
/// name.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Fills the start of `out`, and returns how much. That is 0 only at the end.
  virtual size_t read(std::span<char> out) = 0;
};

/// A file as it would be if it had been saved plain, with LF and no byte-order mark. A table reads
/// as JSON Lines, with those of its columns that are among `fields`.
std::unique_ptr<ByteStream> open_byte_stream(const CorpusFile& file,
                                             std::span<const std::string> fields);

/// The entry point of the module for tables, which is loaded on first use: Arrow is large, and a
/// node without it can still do everything else. For CSV, it takes over `text`.
extern "C" ByteStream* endprompt_open_table(const CorpusFile& file,
                                            std::span<const std::string> fields, ByteStream* text);

}  // namespace endprompt
