#pragma once

#include <cstdint>
#include <string>

#include "endprompt/base/file.h"
#include "endprompt/base/math.h"
#include "endprompt/config/config.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// A corpus as one memory-mapped stream of tokens, each document between its BOS and EOS.
class TokenCache {
 public:
  struct Summary {
    int64_t tokens = 0;
    int64_t documents = 0;
    int64_t empty_documents = 0;
    int64_t short_documents = 0;
    std::string content_hash;  ///< Of the stream, so it does not depend on where the files lie.
  };

  /// Maps the cache of `data.files`, first building it if the files, the tokenizer or the settings
  /// have changed. Processes that ask at the same time share one build.
  static TokenCache open(const Config::Data& data, const Tokenizer& tokenizer, int64_t vocab_size);

  /// `data.cache_dir`, resolved.
  static fs::path folder_of(const Config::Data& data);

  const Summary& summary() const { return summary_; }
  Tokens read(Range range) const;

 private:
  TokenCache(MappedFile file, Summary summary)
      : file_(std::move(file)), summary_(std::move(summary)) {}

  MappedFile file_;
  Summary summary_;
};

}  // namespace endprompt
