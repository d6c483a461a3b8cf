#include "endprompt/train/recipe.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <spdlog/spdlog.h>

#include "endprompt/hf/random_weights.h"

namespace endprompt {
namespace {

constexpr int64_t kMostSamples = int64_t{1} << 53;

/// Under `sft`, and for a new model at its own length, there is nothing to stretch.
void keep_rope_if_unextended(const hf::Architecture& base, Config& config) {
  Config::Context& context = config.context;
  const bool same_window = context.target_length == base.window;
  if (context.method == Method::kSft) {
    if (!same_window) {
      throw InputError("context.target_length: sft keeps the model's window of {}, found {}",
                       base.window, context.target_length);
    }
    if (context.rope.value_or(RopeRule::kNone) != RopeRule::kNone) {
      throw InputError("context.rope: sft keeps the model's RoPE; leave it at auto");
    }
    context.rope = RopeRule::kNone;
  }
  if (config.train.from_scratch && same_window && !context.rope && !context.factor)
    context.rope = RopeRule::kNone;
}

void announce(const Dataset::Source& source, int64_t samples) {
  const Corpus& corpus = source.corpus;
  const CorpusCounts& counts = corpus.counts();
  spdlog::info("{}: {} tokens in {} documents, making {} samples of {:.3g} documents each; {}",
               source.name, counts.tokens, counts.documents, corpus.samples(),
               double(counts.documents) / double(corpus.samples()),
               corpus.complete() ? fmt::format("the budget is {:.3g} epochs",
                                               double(samples) / double(corpus.samples()))
                                 : "the budget needs only these " + corpus.extent());
  if (corpus.text_files() > 0)
    spdlog::info("files that are read as plain text, one document each: {}", corpus.text_files());
  if (counts.empty_documents + counts.short_documents > 0) {
    spdlog::info("left out: {} documents without text, {} under data.min_document_tokens",
                 counts.empty_documents, counts.short_documents);
  }
  if (counts.long_examples > 0)
    spdlog::warn("left out: {} examples that are longer than data.sequence_length",
                 counts.long_examples);
}

}  // namespace

hf::Architecture extend(const hf::Architecture& base, Config& config) {
  constexpr int64_t kLongestDefault = 8192;
  const int64_t target = config.context.target_length;
  const int64_t length =
      config.context.method == Method::kFull
          ? target
          : config.data.sequence_length.value_or(std::min(base.window, kLongestDefault));
  config.data.sequence_length = length;
  if (target < length) {
    throw InputError(
        "context.target_length: {} is shorter than a sample of {} (data.sequence_length)", target,
        length);
  }
  if (const int64_t groups = config.context.attention_groups; 2 * groups > length) {
    throw InputError("context.attention_groups: {} is too many for a sample of {}", groups, length);
  }
  keep_rope_if_unextended(base, config);
  hf::Architecture extended = base;
  extended.rope = hf::extend_rope(base.rope, base.window, base.head_dim, config.context);
  extended.window = target;
  extended.sliding_window = 0;
  return extended;
}

Dataset open_dataset(Config& config, const StoredModel& model) {
  const Config::Train& train = config.train;
  config.data.waves = config.data.waves.value_or(!train.epochs);
  // A run that resumes after a short batch may take up to a batch more than a fresh one.
  const int64_t wanted =
      train.epochs ? kMostSamples : Budget(config, 0).samples() + train.batch_size;
  Dataset dataset(config, model.tokenizer(), model.architecture().vocab_size, wanted);
  const std::vector<int64_t> shares =
      dataset.shares(Budget(config, dataset.samples_per_epoch()).samples());
  for (size_t i = 0; i < shares.size(); ++i) announce(dataset.sources()[i], shares[i]);
  return dataset;
}

std::unique_ptr<hf::TensorSource> initial_weights(const Config& config, const StoredModel& model) {
  if (!config.train.from_scratch) return model.weights();
  return std::make_unique<hf::RandomWeights>(config.seed, model.architecture().initializer_range);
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
    if (wanted > double(kMostSamples))
      throw InputError("train.epochs: {} is too many", train_.epochs.value());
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
