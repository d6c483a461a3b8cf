#pragma once

#include <optional>

#include "data/glob.h"

namespace endprompt {

/// The files of the wanted split, if a whole folder is matched and the `configs` in the front
/// matter of its README.md say which those are.
std::optional<std::vector<CorpusFile>> in_declared_split(const Matches& matches, Selection wanted);

}  // namespace endprompt
