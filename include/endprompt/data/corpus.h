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

struct Itinerary;

/// One source of samples: `data.files` as a token stream, which is cut into windows of one sample.
///
/// With `data.waves`, the first epoch is shuffled within waves, each at least as large as all
/// before it. Only the waves that a run reaches are tokenized, and the order does not depend on how
/// many that is.
class Corpus {
 public:
  /// Tokenizes, or finds in the cache, enough for `samples` samples, or else all of it.
  Corpus(const CorpusSpec& data, int64_t seed, const Tokenizer& tokenizer, DocumentFormat format,
         int64_t samples);

  // Of what is tokenized, which is the whole corpus only if it is complete.
  bool complete() const { return complete_; }
  const CorpusCounts& counts() const { return counts_; }
  int64_t samples() const { return wave_ends_.back(); }
  /// The parts' hashes, and "+" if there are more.
  std::string fingerprint() const;
  const CorpusListing& listing() const { return listing_; }
  /// "12 of 300 files", or "32 of 256 slices".
  const std::string& extent() const { return extent_; }

  void require_a_sample() const;
  /// The window that sample `index` owns, epoch after epoch, and up to `beyond` tokens after it.
  Tokens window(int64_t index, int64_t beyond = 0) const;
  /// At most `count` of the windows that are never trained on, evenly spread.
  std::vector<Tokens> held_out(int64_t count) const;
  Tokens read(Range range) const;

 private:
  bool in_waves() const { return !complete() || wave_ends_.size() > 1; }
  void tokenize(const Itinerary& itinerary, const Tokenizer& tokenizer, int64_t samples);
  void require_tokens() const;
  fs::path cache_path(size_t part) const;
  int64_t windows() const { return counts_.tokens / format_.sample_length; }
  int64_t held_among(int64_t windows) const;
  Tokens read_window(int64_t window, int64_t beyond) const;

  CorpusSpec data_;
  int64_t seed_;
  DocumentFormat format_;
  CorpusListing listing_;
  std::string name_;

  bool complete_ = false;
  std::string extent_;
  CorpusCounts counts_;
  std::vector<TokenCache> parts_;
  std::vector<int64_t> part_ends_;  // In tokens.
  std::vector<int64_t> wave_ends_;  // In samples.
  int64_t first_wave_windows_ = 0;
};

/// Whether two fingerprints can be of one corpus, tokenized more or less far.
bool same_corpus(std::string_view one, std::string_view other);

}  // namespace endprompt
