#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "endprompt/config/config.h"
#include "endprompt/data/token_cache.h"

namespace endprompt {

/// What `data.cache_dir: auto` means.
fs::path default_cache_folder();

/// The `data` keys of one corpus, resolved.
struct CorpusSpec : Config::Reading {
  std::vector<std::string> files;
  fs::path cache_folder;
  bool waves = false;
};

/// One source of samples: `data.files` as a token stream, which is cut into windows of one sample.
///
/// Many files are visited in seeded order, and cached in parts that grow with the files so far, so
/// a kill loses little. With `data.waves`, the first epoch is shuffled within waves of parts, each
/// with twice the files of those before it. Only the waves that a run reaches are tokenized, and
/// the order does not depend on how many that is.
class Corpus {
 public:
  /// Tokenizes, or finds in the cache, enough for `samples` samples, or else all of it.
  Corpus(const CorpusSpec& data, int64_t seed, const Tokenizer& tokenizer, DocumentFormat format,
         int64_t samples);

  // Of what is tokenized, which is the whole corpus only if it is complete.
  bool complete() const { return files_read_ == std::ssize(files_); }
  const CorpusCounts& counts() const { return counts_; }
  int64_t samples() const { return wave_ends_.back(); }
  /// The parts' hashes, and "+" if there are more.
  std::string fingerprint() const;
  int64_t text_files() const;
  /// "12 of 300 files".
  std::string extent() const;

  /// The window that sample `index` owns, epoch after epoch, and up to `beyond` tokens after it.
  Tokens window(int64_t index, int64_t beyond = 0) const;
  /// At most `count` of the windows that are never trained on, evenly spread.
  std::vector<Tokens> held_out(int64_t count) const;
  Tokens read(Range range) const;
  /// About `count` tokens of the text that a run reaches last, whatever its budget.
  Tokens late_text(int64_t count, const Tokenizer& tokenizer) const;
  /// Whether a run of so many samples can come to train on that text.
  bool reaches_late_text(int64_t run_samples, int64_t count) const;

 private:
  bool in_waves() const { return !complete() || wave_ends_.size() > 1; }
  void tokenize(const Tokenizer& tokenizer, int64_t samples);
  void require_trainable() const;
  fs::path cache_path(const std::string& part) const;
  int64_t windows() const { return counts_.tokens / format_.sample_length; }
  int64_t held_among(int64_t windows) const;
  Tokens read_window(int64_t window, int64_t beyond) const;

  CorpusSpec data_;
  int64_t seed_;
  DocumentFormat format_;
  std::vector<CorpusFile> files_;  // In the order of the visit.
  std::string name_;

  int64_t files_read_ = 0;
  CorpusCounts counts_;
  std::vector<TokenCache> parts_;
  std::vector<int64_t> part_ends_;  // In tokens.
  std::vector<int64_t> wave_ends_;  // In samples.
  int64_t first_wave_windows_ = 0;
};

/// Whether two fingerprints can be of one corpus, tokenized more or less far.
bool same_corpus(std::string_view one, std::string_view other);

}  // namespace endprompt
