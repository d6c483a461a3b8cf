#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace endprompt {

enum class Container : uint8_t { kPlain, kGzip, kZstd, kParquet };

struct CorpusFile {
  /// Goes by the extensions, and refuses those that cannot be read.
  explicit CorpusFile(std::filesystem::path file);

  std::filesystem::path path;
  Container container = Container::kPlain;
  bool holds_rows = false;  ///< Otherwise it is one document of text.
};

/// Expands paths, folders and globs (`**` spans folders), keeping the order of the patterns. The
/// files of one pattern are sorted, and a file that is named twice counts once. A pattern that
/// yields nothing is refused.
std::vector<CorpusFile> find_corpus_files(std::span<const std::string> patterns);

}  // namespace endprompt
