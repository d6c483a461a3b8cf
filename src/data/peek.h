// A look at the start of a file.

#pragma once

#include "endprompt/base/json.h"
#include "endprompt/data/corpus_files.h"

namespace endprompt {

/// The format that a file's name gives, or else the one that its first line has.
DataFormat detect_format(const CorpusFile& file, const std::string& text_field);

/// Null if the file has no rows, or is broken, which reading it will then report.
Json first_row(const CorpusFile& file, const std::string& text_field);

}  // namespace endprompt
