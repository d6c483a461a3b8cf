#include "endprompt/data/dataset.h"

#include <numeric>

#include "endprompt/base/error.h"

namespace endprompt {

Dataset::Dataset(const Config& config, PlanSettings settings, TokenCache corpus)
    : seed_(config.seed),
      shuffle_(config.data.shuffle),
      settings_(std::move(settings)),
      corpus_(std::move(corpus)) {
  if (samples_per_epoch() == 0) {
    throw InputError(
        "data.files: the corpus has {} tokens, too few for one sample of {} (data.sequence_length)",
        corpus_.summary().tokens, settings_.sequence_length);
  }
}

Tokens Dataset::window(int64_t index) const {
  const int64_t count = samples_per_epoch();
  const int64_t epoch = index / count;
  int64_t place = index % count;
  if (shuffle_) place = permute(place, count, Random(Purpose::kOrder, {seed_, epoch}));
  const int64_t stride = settings_.sequence_length;
  return corpus_.read({place * stride, (place + 1) * stride});
}

Sample Dataset::sample(int64_t index) const {
  return plan_sample(settings_, window(index), Random(Purpose::kPlan, {seed_, index}));
}

Batch collate(std::span<const Sample> samples, double total_weight) {
  Batch batch;
  batch.samples = std::ssize(samples);
  for (const Sample& sample : samples) {
    const size_t length = sample.input_ids.size();
    for (size_t i = 0; i < length; ++i) {
      const size_t next = (i + 1) % length;  // The last token gets the first one's weight of 0.
      batch.tokens.push_back(sample.input_ids[i]);
      batch.positions.push_back(sample.position_ids[i]);
      batch.targets.push_back(sample.input_ids[next]);
      batch.weights.push_back(static_cast<float>(sample.loss_weights[next] / total_weight));
    }
  }
  return batch;
}

double total_weight(std::span<const Sample> samples) {
  double total = 0;
  for (const Sample& sample : samples) {
    total = std::accumulate(sample.loss_weights.begin(), sample.loss_weights.end(), total);
  }
  return total;
}

}  // namespace endprompt
