#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "endprompt/base/file.h"
#include "endprompt/base/math.h"
#include "endprompt/data/documents.h"

namespace endprompt {

struct CorpusCounts {
  int64_t tokens = 0;  ///< With any padding.
  int64_t documents = 0;
  int64_t rows = 0;  ///< Those of the documents that are trained on as they are.
  // Left out:
  int64_t empty_documents = 0;
  int64_t short_documents = 0;
  int64_t long_examples = 0;

  CorpusCounts& operator+=(const CorpusCounts& more);
};

/// Some files as one memory-mapped stream of tokens, each document between its BOS and EOS.
class TokenCache {
 public:
  /// Maps the cache at `path`, first building it if it is damaged, or is not of `files`.
  /// Processes that ask at the same time share one build, during which `report` is called often.
  static TokenCache open(const fs::path& path, std::span<const CorpusFile> files,
                         const Tokenizer& tokenizer, const DocumentFormat& format,
                         const std::function<void(const CorpusCounts&)>& report);

  const CorpusCounts& counts() const { return counts_; }
  /// Of the stream, so it depends neither on where the files lie nor on how they are saved.
  const std::string& content_hash() const { return content_hash_; }
  void append_to(Tokens& tokens, Range range) const;

 private:
  TokenCache(const File& file, const CorpusCounts& counts, std::string content_hash)
      : file_(file), counts_(counts), content_hash_(std::move(content_hash)) {}

  MappedFile file_;
  CorpusCounts counts_;
  std::string content_hash_;
};

}  // namespace endprompt
