#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "endprompt/data/corpus_files.h"
#include "endprompt/hf/chat_template.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// The tokens of a document, or of one stretch of a long one.
struct Passage {
  Tokens tokens;
  bool ends_document = true;
  bool is_row = false;  ///< To be trained on as it is. Its tokens may carry `stream::kNoLoss`.
};

struct DocumentFormat {
  enum class Rows : uint8_t {
    kJoined,    ///< Every row is a document.
    kSamples,   ///< A row of `input_ids` is one sample.
    kExamples,  ///< Every row is a prompt and its response, and a sample holds as many as fit.
  };

  std::string text_field = "text";
  int64_t vocab_size = INT32_MAX;  ///< Every token must be below this.
  int64_t min_tokens = 0;
  Rows rows = Rows::kJoined;
  int64_t sample_length = 1;
  std::shared_ptr<hf::ChatTemplate> chat;  ///< For examples, if the model has a template.
};

/// Reads and tokenizes the files on all cores, in memory bounded by the longest row, and hands
/// `consume` the passages in order. A row or a text file is one document; one with no text is a
/// single passage with no tokens. Only examples get BOS and EOS.
void read_documents(std::span<const CorpusFile> files, const Tokenizer& tokenizer,
                    const DocumentFormat& format,
                    const std::function<void(const Passage&)>& consume);

}  // namespace endprompt
