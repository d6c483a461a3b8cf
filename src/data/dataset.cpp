#include "endprompt/data/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include <fmt/format.h>

namespace endprompt {

Dataset::Dataset(const Config& config, const Tokenizer& tokenizer, int64_t vocab_size,
                 int64_t samples)
    : seed_(config.seed),
      settings_(plan_settings(config.context, config.data.sequence_length.value(), tokenizer,
                              vocab_size)),
      weights_(config.data.weights.value_or(std::vector{1.0})) {
  using Rows = DocumentFormat::Rows;
  const Method method = settings_.method;
  const DocumentFormat format{config.data.text_field, vocab_size, config.data.min_document_tokens,
                              method == Method::kSft    ? Rows::kExamples
                              : method == Method::kTail ? Rows::kSamples
                                                        : Rows::kJoined,
                              settings_.sequence_length};
  for (const int64_t share : shares(samples)) {
    Config::Data data = config.data;
    if (data.weights) data.files = {config.data.files[sources_.size()]};
    sources_.push_back({data.weights ? data.files.front() : "corpus",
                        {data, seed_, tokenizer, format, config.train.epochs ? samples : share}});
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
  return fmt::format("{}", fmt::join(parts, ","));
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
  return plan_sample(settings_,
                     sources_[source].corpus.window(before[source], settings_.lookahead()),
                     Random(Purpose::kPlan, {seed_, index}));
}

std::vector<Sample> Dataset::held_out(int64_t count) const {
  std::vector<Sample> samples;
  for (size_t source = 0; const int64_t share : shares(count)) {
    for (const Tokens& window : sources_[source++].corpus.held_out(share)) {
      samples.push_back(plan_sample(settings_, window,
                                    Random(Purpose::kPlan, {seed_, -1 - std::ssize(samples)})));
    }
  }
  return samples;
}

}  // namespace endprompt
