#pragma once

#include "data/glob.h"

namespace endprompt {

/// Those of a data set's files that are for training, or for evaluation if it has any. Splits are
/// known by the words in a path, as `datasets` knows them.
std::vector<CorpusFile> in_split(std::vector<CorpusFile> files, const Matches& matches,
                                 Selection wanted);

}  // namespace endprompt
