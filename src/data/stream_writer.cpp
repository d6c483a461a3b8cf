#include "data/stream_writer.h"

#include "endprompt/data/stream.h"

namespace endprompt {

void StreamWriter::add(const Passage& passage) {
  constexpr size_t kBufferTokens = size_t{1} << 18;
  if (!(passage.is_row ? add_row(passage.tokens) : add_text(passage))) return;
  settled_ = pending_.size();
  if (settled_ >= kBufferTokens) flush();
}

bool StreamWriter::add_text(const Passage& passage) {
  if (!passage.tokens.empty()) {
    // Rows that were tokenized elsewhere may bring their own BOS and EOS.
    const bool has_bos = length_ == 0 && passage.tokens.front() == bos_;
    if (length_ == 0 && bos_ && !has_bos) pending_.push_back(*bos_);
    pending_.insert(pending_.end(), passage.tokens.begin(), passage.tokens.end());
    length_ += std::ssize(passage.tokens);
    has_eos_ = passage.tokens.back() == eos_;
  }
  const bool kept = length_ > 0 && length_ >= format_.min_tokens;
  if (passage.ends_document) {
    if (kept && eos_ && !has_eos_) pending_.push_back(*eos_);
    if (!kept) pending_.resize(settled_);
    ++(kept ? counts_.documents : length_ > 0 ? counts_.short_documents : counts_.empty_documents);
    length_ = 0;
  }
  return kept;
}

bool StreamWriter::add_row(const Tokens& row) {
  const int64_t length = std::ssize(row);
  // A row of one token predicts nothing.
  int64_t* const left_out = length < 2                       ? &counts_.empty_documents
                            : length < format_.min_tokens    ? &counts_.short_documents
                            : length > format_.sample_length ? &counts_.long_examples
                                                             : nullptr;
  if (left_out != nullptr) {
    ++*left_out;
    return false;
  }
  if (format_.rows == DocumentFormat::Rows::kSamples || length > room_in_sample()) pad_sample();
  *pending_.insert(pending_.end(), row.begin(), row.end()) |= stream::kStartsRow;
  ++counts_.documents;
  ++counts_.rows;
  return true;
}

int64_t StreamWriter::room_in_sample() const {
  const int64_t written = counts_.tokens + std::ssize(pending_);
  return round_up(written, format_.sample_length) - written;
}

void StreamWriter::pad_sample() {
  pending_.insert(pending_.end(), room_in_sample(), stream::kPadding);
}

std::string StreamWriter::finish() {
  if (counts_.rows > 0) pad_sample();
  flush();
  return hasher_.digest();
}

void StreamWriter::flush() {
  const auto bytes = std::as_bytes(std::span(pending_));
  file_.write(bytes);
  hasher_.add(bytes);
  counts_.tokens += std::ssize(pending_);
  pending_.clear();
  settled_ = 0;
}

}  // namespace endprompt
