#pragma once

#include "data/glob.h"

namespace endprompt {

/// The data among what a folder or a glob holds. A file that is named outright is always taken.
CorpusListing select_files(const Matches& matches, const Config::Reading& reading);

/// A zip, a tar or the like, which holds other files.
bool is_archive(const CorpusFile& file);

}  // namespace endprompt
