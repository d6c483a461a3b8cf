#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "endprompt/data/corpus_files.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// The tokens of a document, or of one stretch of a long one.
struct Passage {
  Tokens tokens;
  bool ends_document = true;
};

struct DocumentFormat {
  std::string text_field = "text";
  int64_t vocab_size = INT32_MAX;  ///< Every token must be below this.
};

/// Reads and tokenizes the files on all cores, in memory bounded by the longest JSON line, and
/// hands `consume` the passages in order. A JSON row or a text file is one document; one with no
/// text is a single passage with no tokens. No BOS or EOS is added.
void read_documents(std::span<const CorpusFile> files, const Tokenizer& tokenizer,
                    const DocumentFormat& format,
                    const std::function<void(const Passage&)>& consume);

}  // namespace endprompt
