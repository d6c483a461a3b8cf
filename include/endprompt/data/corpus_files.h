#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace endprompt {

enum class FileFormat : uint8_t { kJsonLines, kText };

struct CorpusFile {
  std::filesystem::path path;
  FileFormat format;
};

/// Expands paths, folders and globs (`**` spans folders), keeping the order of the patterns. The
/// files of one pattern are sorted, and a file that is named twice counts once. A pattern that
/// yields nothing is refused.
std::vector<CorpusFile> find_corpus_files(std::span<const std::string> patterns);

}  // namespace endprompt
