#pragma once

#include "endprompt/base/hash.h"
#include "endprompt/data/token_cache.h"

namespace endprompt {

/// Lays passages out as the token stream, holding no more than `format.min_tokens` of a document.
class StreamWriter {
 public:
  StreamWriter(File& file, const Tokenizer& tokenizer, const DocumentFormat& format)
      : file_(file), bos_(tokenizer.bos()), eos_(tokenizer.end_of_text()), format_(format) {}

  void add(const Passage& passage);
  /// Returns the hash of the stream.
  std::string finish();
  const CorpusCounts& counts() const { return counts_; }

 private:
  bool add_text(const Passage& passage);
  bool add_row(const Tokens& row);
  int64_t room_in_sample() const;
  void pad_sample();
  void flush();

  File& file_;
  std::optional<TokenId> bos_;
  std::optional<TokenId> eos_;
  const DocumentFormat& format_;

  Tokens pending_;
  size_t settled_ = 0;  // How much of `pending_` is sure to be kept.
  int64_t length_ = 0;  // Of the open document.
  bool has_eos_ = false;
  Hasher hasher_;
  CorpusCounts counts_;
};

}  // namespace endprompt
