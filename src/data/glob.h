#pragma once

#include <string>
#include <vector>

#include "endprompt/data/corpus_files.h"

namespace endprompt {

struct Matches {
  std::filesystem::path root;     ///< The start of the pattern, up to its first wildcard.
  std::filesystem::path pattern;  ///< Where the files lie on this machine.
  std::vector<CorpusFile> files;  ///< Sorted.
};

/// Every file that one entry of `data.files` matches, or that lies in a folder that it matches.
Matches match_files(const std::string& pattern);

}  // namespace endprompt
