#include "endprompt/data/corpus.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "data/waves.h"
#include "endprompt/base/error.h"
#include "endprompt/base/hash.h"
#include "endprompt/base/process.h"
#include "endprompt/base/progress.h"
#include "endprompt/base/random.h"
#include "endprompt/base/text.h"

namespace endprompt {
namespace {

// It decides what a stored run trains on next, so it never changes.
constexpr int64_t kFewestSamplesInAWave = 1024;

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
    : data_(data),
      seed_(seed),
      format_(std::move(format)),
      listing_(find_corpus_files(data.files, data)) {
  const Itinerary itinerary = plan_itinerary(listing_.files, data, seed, format_.sample_length);

  // A corpus whose files change keeps its name, so that stale caches are replaced.
  Hasher name;
  for (const std::string& pattern : data.files)
    name.add((listing_.files.front().hub ? pattern : fs::absolute(pattern).native()) + '\n');
  const bool any_length = format_.rows == DocumentFormat::Rows::kJoined && !itinerary.sliced;
  const bool seeded = data.shuffle && itinerary.units >= 2 * kFewestFilesInAWave;
  name.add(std::format("{} {} {} {} {} {} {} {} {}", tokenizer.fingerprint(), format_.vocab_size,
                       format_.min_tokens, int(format_.rows),
                       any_length ? 0 : format_.sample_length, seeded ? seed : -1,
                       format_.text_field, itinerary.sliced, int(data.select)));
  if (const std::string& source = tokenizer.chat_template(); format_.chat)
    name.add(source).add(source.contains("strftime_now") ? format_.chat->date() : "");
  name_ = name.digest();

  tokenize(itinerary, tokenizer, samples);
  format_.chat.reset();  // With it goes its process.
  for (size_t part = 0; counts_.tokens == 0 && part < parts_.size(); ++part)
    fs::remove(cache_path(part));
  require_tokens();
}

void Corpus::tokenize(const Itinerary& itinerary, const Tokenizer& tokenizer, int64_t samples) {
  ProgressLine progress(std::chrono::seconds(10), std::chrono::seconds(1));
  int64_t read = 0;
  const auto report = [&](CorpusCounts so_far) {
    so_far += counts_;
    const double of_budget =
        double(so_far.tokens) / double(format_.sample_length) / double(samples);
    progress.show(
        std::max(double(read) / double(itinerary.units), data_.waves ? of_budget : 0),
        std::format("tokenizing: {} documents, {} tokens", so_far.documents, so_far.tokens));
  };

  for (int64_t wave_units = itinerary.fewest_units, start = 0;
       !complete_ && (start == 0 || start < samples);) {
    const Itinerary::Part& part = itinerary.parts[parts_.size()];
    parts_.push_back(
        TokenCache::open(cache_path(parts_.size()), part.files, tokenizer, format_, report));
    counts_ += parts_.back().counts();
    part_ends_.push_back(counts_.tokens);
    complete_ = parts_.size() == itinerary.parts.size();
    read = std::max(read, part.units_read);

    const int64_t end = windows() - held_among(windows());
    const bool full = data_.waves && part.units_read >= wave_units &&
                      end - start >= kFewestSamplesInAWave && 2 * read <= itinerary.units;
    if (!full && !complete_) continue;
    if (wave_ends_.empty()) first_wave_windows_ = windows();
    wave_ends_.push_back(start = end);
    wave_units = 2 * read;
  }
  extent_ =
      std::format("{} of {} {}", read, itinerary.units, itinerary.sliced ? "slices" : "files");
}

void Corpus::require_tokens() const {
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
}

void Corpus::require_a_sample() const {
  if (samples() == 0) {
    throw InputError(
        "data.files: the corpus has {} tokens, too few for one sample of {} "
        "(data.sequence_length){}",
        counts_.tokens, format_.sample_length, data_.held_out > 0 ? " beside data.held_out" : "");
  }
}

fs::path Corpus::cache_path(size_t part) const {
  return data_.cache_folder / std::format("{}-{}.tokens", name_, part);
}

std::string Corpus::fingerprint() const {
  std::vector<std::string> hashes;
  for (const TokenCache& part : parts_) {
    if (part.counts().tokens > 0) hashes.push_back(part.content_hash());
  }
  // Where waves end depends on the number of files, read or not.
  return std::format("{}{}{}", in_waves() ? std::format("{}: ", listing_.files.size()) : "",
                     join(hashes, " "), complete() ? "" : "+");
}

bool same_corpus(std::string_view one, std::string_view other) {
  const auto begins = [](std::string_view part, std::string_view whole) {
    return part.ends_with('+') && whole.size() > part.size() - 1 &&
           whole.starts_with(part.substr(0, part.size() - 1));
  };
  return one == other || begins(one, other) || begins(other, one);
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

}  // namespace endprompt
