#include "endprompt/data/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "endprompt/base/text.h"

namespace endprompt {

namespace {

/// What sample `index` is planned from. A plan of k windows takes part d of its d-th, so if each k
/// samples pass their windows round, every part of every window is used once.
template <typename Window>
Tokens windows_of(int64_t index, int64_t count, Window window) {
  Tokens tokens;
  for (int64_t i = 0; i < count; ++i)
    tokens.append_range(window(index - index % count + (index + i) % count));
  return tokens;
}

}  // namespace

Dataset::Dataset(const DatasetSpec& spec, const Tokenizer& tokenizer, int64_t vocab_size,
                 std::optional<int64_t> samples)
    : seed_(spec.seed),
      settings_(plan_settings(spec.positions, spec.sequence_length, tokenizer, vocab_size)),
      weights_(spec.weights.empty() ? std::vector{1.0} : spec.weights) {
  using Rows = DocumentFormat::Rows;
  const Method method = settings_.method;
  const DocumentFormat format{spec.corpus.text_field, vocab_size, spec.corpus.min_document_tokens,
                              method == Method::kSft    ? Rows::kExamples
                              : method == Method::kTail ? Rows::kSamples
                                                        : Rows::kJoined,
                              settings_.sequence_length};
  const bool mixed = !spec.weights.empty();
  for (const int64_t share : shares(samples.value_or(0))) {
    CorpusSpec corpus = spec.corpus;
    if (mixed) corpus.files = {spec.corpus.files[sources_.size()]};
    sources_.push_back({mixed ? corpus.files.front() : "corpus",
                        {corpus, seed_, tokenizer, format,
                         samples ? round_up(share, settings_.windows()) : INT64_MAX}});
  }
}

int64_t Dataset::samples_per_epoch() const {
  int64_t samples = 0;
  for (const Source& source : sources_) samples += source.corpus.samples();
  return samples;
}

std::string Dataset::fingerprint() const {
  std::vector<std::string> parts;
  parts.reserve(sources_.size());
  for (const Source& source : sources_) parts.push_back(source.corpus.fingerprint());
  return join(parts, ",");
}

bool same_dataset(std::string_view one, std::string_view other) {
  return std::ranges::equal(std::views::split(one, ','), std::views::split(other, ','),
                            [](const auto& a, const auto& b) {
                              return same_corpus({a.begin(), a.end()}, {b.begin(), b.end()});
                            });
}

// Each source takes its rounded share of what the earlier ones leave. One more sample then raises
// exactly one count by one, and every stretch of the run is mixed as the weights say.
std::vector<int64_t> Dataset::shares(int64_t samples) const {
  std::vector<int64_t> counts;
  for (auto weight = weights_.begin(); weight != weights_.end(); ++weight) {
    counts.push_back(
        std::llround(double(samples) * (*weight / std::accumulate(weight, weights_.end(), 0.0))));
    samples -= counts.back();
  }
  return counts;
}

Sample Dataset::sample(int64_t index) const {
  const std::vector<int64_t> before = shares(index);
  const std::vector<int64_t> after = shares(index + 1);
  const auto source = std::ranges::mismatch(before, after).in1 - before.begin();
  const auto window = [&](int64_t own) {
    return sources_[source].corpus.window(own, settings_.lookahead());
  };
  return plan_sample(settings_, windows_of(before[source], settings_.windows(), window),
                     Random(Purpose::kPlan, {seed_, index}));
}

std::vector<Sample> Dataset::held_out(int64_t count) const {
  std::vector<Sample> samples;
  for (size_t source = 0; const int64_t share : shares(count)) {
    const std::vector<Tokens> held = sources_[source++].corpus.held_out(share);
    const auto window = [&](int64_t own) { return held[own % std::ssize(held)]; };
    for (int64_t index = 0; index < std::ssize(held); ++index) {
      samples.push_back(plan_sample(settings_, windows_of(index, settings_.windows(), window),
                                    Random(Purpose::kPlan, {seed_, -1 - std::ssize(samples)})));
    }
  }
  return samples;
}

}  // namespace endprompt
