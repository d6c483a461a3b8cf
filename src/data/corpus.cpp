#include "endprompt/data/corpus.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "endprompt/base/error.h"
#include "endprompt/base/hash.h"
#include "endprompt/base/process.h"
#include "endprompt/base/progress.h"
#include "endprompt/base/random.h"
#include "endprompt/base/text.h"
#include "endprompt/data/stream.h"

namespace endprompt {
namespace {

// These decide what a stored run trains on next, so they never change.
constexpr int64_t kFewestFilesInAWave = 4;
constexpr int64_t kFewestSamplesInAWave = 1024;
constexpr int64_t kPartsPerDoubling = 8;

/// The first index in [0, end) at which `count(index + 1)`, which never falls, exceeds `n`, or else
/// `end`.
template <typename Count>
int64_t nth(int64_t n, int64_t end, Count count) {
  const auto indices = std::views::iota(int64_t{0}, end);
  const auto within = [&](int64_t index) { return count(index + 1) <= n; };
  return static_cast<int64_t>(std::ranges::partition_point(indices, within) - indices.begin());
}

}  // namespace

fs::path default_cache_folder() { return user_cache_folder() / "endprompt"; }

Corpus::Corpus(const CorpusSpec& data, int64_t seed, const Tokenizer& tokenizer,
               DocumentFormat format, int64_t samples)
    : data_(data), seed_(seed), format_(std::move(format)) {
  const std::vector<CorpusFile> sorted = find_corpus_files(data.files);
  const int64_t count = std::ssize(sorted);
  const bool seeded = data.shuffle && count >= 2 * kFewestFilesInAWave;  // Fewer are one wave.
  for (int64_t i = 0; i < count; ++i) {
    files_.push_back(sorted[seeded ? permute(i, count, Random(Purpose::kFiles, {seed})) : i]);
  }

  // A corpus whose files change keeps its name, so that stale caches are replaced.
  Hasher name;
  for (const std::string& pattern : data.files) name.add(fs::absolute(pattern).native() + '\n');
  const bool joined = format_.rows == DocumentFormat::Rows::kJoined;
  name.add(std::format("{} {} {} {} {} {} {}", tokenizer.fingerprint(), format_.vocab_size,
                       format_.min_tokens, int(format_.rows), joined ? 0 : format_.sample_length,
                       seeded ? seed : -1, format_.text_field));
  name_ = name.digest();
  make_folder(data.cache_folder);
  tokenize(tokenizer, samples);
  require_trainable();
}

void Corpus::tokenize(const Tokenizer& tokenizer, int64_t samples) {
  const int64_t files = std::ssize(files_);
  ProgressLine progress(std::chrono::seconds(10), std::chrono::seconds(1));
  const auto report = [&](CorpusCounts so_far) {
    so_far += counts_;
    const double of_budget =
        double(so_far.tokens) / double(format_.sample_length) / double(samples);
    progress.show(std::max(double(files_read_) / double(files), data_.waves ? of_budget : 0),
                  std::format("tokenizing: {}, {} documents, {} tokens", extent(), so_far.documents,
                              so_far.tokens));
  };

  for (int64_t wave_files = kFewestFilesInAWave, start = 0;
       !complete() && (start == 0 || start < samples);) {
    const int64_t size =
        std::clamp<int64_t>(files_read_ / kPartsPerDoubling, 1, files - files_read_);
    counts_ += parts_
                   .emplace_back(TokenCache::open(cache_path(std::to_string(parts_.size())),
                                                  std::span(files_).subspan(files_read_, size),
                                                  tokenizer, format_, report))
                   .counts();
    part_ends_.push_back(counts_.tokens);
    files_read_ += size;

    const int64_t end = windows() - held_among(windows());
    const bool full = data_.waves && files_read_ >= wave_files &&
                      end - start >= kFewestSamplesInAWave && 2 * files_read_ <= files;
    if (!full && !complete()) continue;
    if (wave_ends_.empty()) first_wave_windows_ = windows();
    wave_ends_.push_back(start = end);
    wave_files = 2 * files_read_;
  }
}

void Corpus::require_trainable() const {
  if (counts_.tokens == 0) {
    throw InputError(
        "data.files: the corpus at \"{}\" is empty ({} documents without text, {} under "
        "data.min_document_tokens{})",
        join(data_.files, "\", \""), counts_.empty_documents, counts_.short_documents,
        counts_.long_examples > 0
            ? std::format(", {} over data.sequence_length", counts_.long_examples)
            : "");
  }
  if (counts_.rows > 0 && counts_.rows < counts_.documents) {
    throw InputError("data.files: tail takes rows of input_ids or text, and \"{}\" has both",
                     join(data_.files, "\", \""));
  }
  if (samples() == 0) {
    throw InputError(
        "data.files: the corpus has {} tokens, too few for one sample of {} "
        "(data.sequence_length){}",
        counts_.tokens, format_.sample_length, data_.held_out > 0 ? " beside data.held_out" : "");
  }
}

fs::path Corpus::cache_path(const std::string& part) const {
  return data_.cache_folder / std::format("{}-{}.tokens", name_, part);
}

std::string Corpus::fingerprint() const {
  std::vector<std::string> hashes;
  for (const TokenCache& part : parts_) {
    if (part.counts().tokens > 0) hashes.push_back(part.content_hash());
  }
  // Where waves end depends on the number of files, read or not.
  return std::format("{}{}{}", in_waves() ? std::format("{}: ", files_.size()) : "",
                     join(hashes, " "), complete() ? "" : "+");
}

bool same_corpus(std::string_view one, std::string_view other) {
  const auto begins = [](std::string_view part, std::string_view whole) {
    return part.ends_with('+') && whole.size() > part.size() - 1 &&
           whole.starts_with(part.substr(0, part.size() - 1));
  };
  return one == other || begins(one, other) || begins(other, one);
}

int64_t Corpus::text_files() const {
  return std::ranges::count(files_, false, &CorpusFile::holds_rows);
}

std::string Corpus::extent() const {
  return std::format("{} of {} files", files_read_, files_.size());
}

int64_t Corpus::held_among(int64_t windows) const {
  constexpr int64_t kMillion = 1'000'000;  // In whole numbers, because 50 * 0.14 is over 7.
  return ceil_div(windows * std::llround(std::ceil(data_.held_out * kMillion - 1e-6)), kMillion);
}

Tokens Corpus::window(int64_t index, int64_t beyond) const {
  const int64_t epoch = index / samples();
  if (epoch > 0 && !complete()) throw std::logic_error("a sample beyond what was tokenized");
  int64_t place = index % samples();
  if (data_.shuffle) {
    Range wave{0, samples()};
    if (epoch == 0) {
      const auto end = std::ranges::upper_bound(wave_ends_, place);
      wave = {end == wave_ends_.begin() ? 0 : end[-1], *end};
    }
    place = wave.begin + permute(place - wave.begin, wave.size(),
                                 Random(Purpose::kOrder, {seed_, epoch - wave.begin}));
  }
  return read_window(
      nth(place, windows(), [&](int64_t count) { return count - held_among(count); }), beyond);
}

std::vector<Tokens> Corpus::held_out(int64_t count) const {
  const int64_t held = held_among(first_wave_windows_);
  count = std::min(count, held);
  std::vector<Tokens> found;
  found.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    found.push_back(read_window(
        nth(i * held / count, windows(), [&](int64_t among) { return held_among(among); }), 0));
  }
  return found;
}

Tokens Corpus::read_window(int64_t window, int64_t beyond) const {
  const int64_t end = (window + 1) * format_.sample_length;
  // Nothing is read from a window that is held out, nor from the next part, which no document
  // reaches and which may not have been tokenized.
  const int64_t next_held =
      nth(held_among(window + 1), windows() + 1, [&](int64_t among) { return held_among(among); });
  if (next_held <= windows()) beyond = std::min(beyond, next_held * format_.sample_length - end);
  return read({end - format_.sample_length,
               std::min(end + beyond, *std::ranges::lower_bound(part_ends_, end))});
}

Tokens Corpus::read(Range range) const {
  Tokens tokens;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const int64_t start = part_ends_[i] - parts_[i].counts().tokens;
    const Range inside = range.overlap({start, part_ends_[i]});
    if (!inside.empty()) parts_[i].append_to(tokens, {inside.begin - start, inside.end - start});
  }
  return tokens;
}

bool Corpus::reaches_late_text(int64_t run_samples, int64_t count) const {
  if (!complete()) return false;
  return run_samples >
         (in_waves() ? wave_ends_.end()[-2] : samples() - ceil_div(count, format_.sample_length));
}

Tokens Corpus::late_text(int64_t count, const Tokenizer& tokenizer) const {
  Tokens text;
  if (!in_waves()) {
    const int64_t wanted = std::min(samples(), ceil_div(count, format_.sample_length));
    for (int64_t index = samples() - wanted; index < samples(); ++index)
      std::ranges::copy(window(index), std::back_inserter(text));
  } else {
    // The last wave holds at least half of the files.
    for (size_t last = 1; std::ssize(text) < count && 2 * last <= files_.size(); last *= 2) {
      const TokenCache end =
          TokenCache::open(cache_path(std::format("last-{}", last)), std::span(files_).last(last),
                           tokenizer, format_, [](const CorpusCounts&) {});
      text.clear();
      end.append_to(text, {0, std::min(count, end.counts().tokens)});
    }
  }
  return stream::unmarked(std::move(text));
}

}  // namespace endprompt
