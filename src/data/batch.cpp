#include "endprompt/data/batch.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "endprompt/base/math.h"

namespace endprompt {
namespace {

/// Shifted groups do not wrap around, as LongLoRA's rolled ones do, which would show the first
/// tokens the last.
std::vector<int64_t> bounds_of(std::span<const Sample> samples, BatchShape shape, bool shifted) {
  const int64_t group = ceil_div(shape.length, shape.attention_groups);
  std::set<int64_t> bounds{0};
  for (int64_t start = 0; const Sample& sample : samples) {
    for (int64_t at = shifted ? group / 2 : 0; at < shape.length; at += group)
      bounds.insert(start + at);
    for (const int64_t at : sample.boundaries) bounds.insert(start + std::min(at, shape.length));
    bounds.insert(start += shape.length);
  }
  return {bounds.begin(), bounds.end()};
}

}  // namespace

Batch collate(std::span<const Sample> samples, BatchShape shape, double total_weight) {
  Batch batch;
  batch.samples = std::ssize(samples);
  for (const Sample& sample : samples) {
    const int64_t length = std::min(std::ssize(sample.input_ids), shape.length);
    for (int64_t i = 0; i < shape.length; ++i) {
      const int64_t own = std::min(i, length - 1);
      const int64_t next = (own + 1) % length;  // The last token gets the first one's weight of 0.
      batch.tokens.push_back(sample.input_ids[own]);
      batch.positions.push_back(sample.position_ids[own]);
      batch.targets.push_back(sample.input_ids[next]);
      batch.weights.push_back(static_cast<float>(sample.loss_weights[next] / total_weight));
    }
  }
  if (std::vector<int64_t> bounds = bounds_of(samples, shape, false);
      std::ssize(bounds) > batch.samples + 1) {
    batch.attention_bounds.push_back(std::move(bounds));
    if (shape.attention_groups > 1)
      batch.attention_bounds.push_back(bounds_of(samples, shape, true));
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
