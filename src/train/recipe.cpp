#include "endprompt/train/recipe.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <spdlog/spdlog.h>

namespace endprompt {

hf::Architecture extend(const hf::Architecture& base, Config& config) {
  constexpr int64_t kLongestDefault = 8192;
  const int64_t target = config.context.target_length;
  const int64_t length =
      config.data.sequence_length.value_or(std::min(base.window, kLongestDefault));
  config.data.sequence_length = length;
  if (target < length) {
    throw InputError(
        "context.target_length: {} is shorter than a sample of {} (data.sequence_length)", target,
        length);
  }
  hf::Architecture extended = base;
  extended.rope = hf::extend_rope(base.rope, base.window, base.head_dim, config.context);
  extended.window = target;
  extended.sliding_window = 0;
  return extended;
}

Dataset open_dataset(const Config& config, const StoredModel& model) {
  const int64_t vocab_size = model.architecture().vocab_size;
  const Tokenizer tokenizer = model.tokenizer();
  PlanSettings settings =
      plan_settings(config.context, config.data.sequence_length.value(), tokenizer, vocab_size);
  Dataset dataset(config, std::move(settings),
                  TokenCache::open(config.data, tokenizer, vocab_size));

  const TokenCache::Summary& corpus = dataset.corpus();
  spdlog::info("corpus: {} tokens in {} documents, making {} samples of {:.3g} documents each",
               corpus.tokens, corpus.documents, dataset.samples_per_epoch(),
               double(corpus.documents) / double(dataset.samples_per_epoch()));
  if (corpus.empty_documents + corpus.short_documents > 0) {
    spdlog::info("left out: {} documents without text, {} under data.min_document_tokens",
                 corpus.empty_documents, corpus.short_documents);
  }
  return dataset;
}

Budget::Budget(const Config& config, int64_t samples_per_epoch, const Progress& start)
    : train_(config.train) {
  const int64_t batch = train_.batch_size;
  if (train_.steps) {
    samples_ = start.samples + (*train_.steps - start.step) * batch;
  } else if (train_.tokens) {
    const int64_t wanted = ceil_div(*train_.tokens, config.data.sequence_length.value());
    samples_ = start.samples + round_up(std::max<int64_t>(0, wanted - start.samples), batch);
  } else {
    const double wanted = train_.epochs.value() * double(samples_per_epoch);
    if (wanted > 0x1p53) throw InputError("train.epochs: {} is too many", train_.epochs.value());
    samples_ = std::max<int64_t>(1, std::llround(wanted));
  }
  samples_ = std::max(samples_, start.samples);
  steps_ = start.step + ceil_div(samples_ - start.samples, batch);
}

Range Budget::next_batch(const Progress& progress) const {
  return {progress.samples, std::min(samples_, progress.samples + train_.batch_size)};
}

double Budget::learning_rate(int64_t step) const {
  const int64_t warmup = train_.warmup_steps;
  if (step <= warmup) return train_.learning_rate * (double(step) / double(warmup));
  const double elapsed = double(step - 1 - warmup) / double(steps_ - warmup);
  switch (train_.schedule) {
    case Schedule::kCosine:
      return train_.learning_rate * (1 + std::cos(std::numbers::pi * elapsed)) / 2;
    case Schedule::kLinear:
      return train_.learning_rate * (1 - elapsed);
    case Schedule::kConstant:
      break;
  }
  return train_.learning_rate;
}

}  // namespace endprompt
