#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "endprompt/base/random.h"
#include "endprompt/config/config.h"
#include "endprompt/hf/hub.h"

namespace endprompt {

enum class Compression : uint8_t { kNone, kGzip, kZstd, kXz, kBzip2 };

/// A part of a file. Its rows, or the stretches of its text, are dealt out like cards, so every
/// hand is drawn from all over it, whatever the format.
struct Deal {
  int64_t hands = 1;
  std::set<int64_t> taken = {0};
  int64_t stretch_bytes = 0;

  /// Each round starts with another hand, in case the file repeats a pattern.
  bool takes(int64_t index) const {
    return taken.contains(static_cast<int64_t>((scramble(index / hands) % hands + index) % hands));
  }
};

struct CorpusFile {
  /// Goes by the extensions alone.
  explicit CorpusFile(std::filesystem::path file);

  /// Without the extension of its compression.
  std::filesystem::path unpacked_path() const;

  std::filesystem::path path;
  Compression compression = Compression::kNone;
  std::optional<DataFormat> format;  ///< If its name does not say, its contents do.
  int64_t bytes = 0;
  std::shared_ptr<const hf::HubDataset> hub;  ///< Then it is fetched when it is read.
  Deal deal;
};

struct CorpusListing {
  std::vector<CorpusFile> files;
  std::vector<std::filesystem::path> left_out;  ///< Other splits, and what is not data.
};

/// Expands paths, folders, globs (`**` spans folders) and hf://datasets/ addresses, keeping the
/// order of the patterns. The files of one pattern are sorted, and a file that is named twice
/// counts once. A pattern that yields nothing is refused.
CorpusListing find_corpus_files(std::span<const std::string> patterns,
                                const Config::Reading& reading);

}  // namespace endprompt
