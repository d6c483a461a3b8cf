#pragma once

#include <vector>

#include "endprompt/data/corpus.h"

namespace endprompt {

/// A corpus of under twice as many files is one wave, in sorted order.
inline constexpr int64_t kFewestFilesInAWave = 4;

/// The order in which a corpus is read. It depends on the files' sizes and never on the budget.
struct Itinerary {
  /// Files that are cached together.
  struct Part {
    std::vector<CorpusFile> files;
    int64_t units_read;  ///< With this part, if a wave may end here, and otherwise 0.
  };

  std::vector<Part> parts;
  int64_t units;         ///< Files or slices.
  int64_t fewest_units;  ///< In the first wave.
  bool sliced = false;
};

Itinerary plan_itinerary(const std::vector<CorpusFile>& files, const CorpusSpec& spec, int64_t seed,
                         int64_t sample_length);

}  // namespace endprompt
