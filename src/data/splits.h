#pragma once

#include "data/glob.h"

namespace endprompt {

/// Those of a data set's files that are for training, or for evaluation if it has any. Splits are
/// known as `datasets` knows them: from its card, or else by the words in a path.
std::vector<CorpusFile> in_split(Matches matches, Selection wanted);

/// Held-out files aside. It tells a data set from a tree that merely has a train.py.
bool is_mostly_a_training_split(const Matches& matches);

}  // namespace endprompt
