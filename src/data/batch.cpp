#include "endprompt/data/batch.h"

#include <algorithm>
#include <numeric>
#include <ranges>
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
    const int64_t first_document =
        batch.documents.empty() ? 0 : std::ranges::max(batch.documents) + 1;
    batch.amplification = std::max(batch.amplification, sample.amplification);
    for (int64_t i = 0; i < shape.length; ++i) {
      const int64_t own = std::min(i, length - 1);
      const int64_t next = (own + 1) % length;  // The last token gets the first one's weight of 0.
      batch.tokens.push_back(sample.input_ids[own]);
      batch.positions.push_back(sample.position_ids[own]);
      const auto example =
          std::ranges::upper_bound(sample.boundaries, own) - sample.boundaries.begin();
      batch.documents.push_back(first_document +
                                (sample.documents.empty() ? example : sample.documents[own]));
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

CloseUp close_up(const Batch& original, int64_t window, std::optional<TokenId> bos) {
  const int64_t count = std::ssize(original.tokens);
  auto order = std::views::iota(int64_t{0}, count) | std::ranges::to<std::vector>();
  std::ranges::stable_sort(order, {}, [&](int64_t token) { return original.documents[token]; });

  CloseUp result{.rows = std::vector<int64_t>(count)};
  Batch& batch = result.batch;
  std::vector<int64_t> bounds;
  for (const auto [row, token] : std::views::enumerate(order)) {
    const bool starts = row == 0 || row - bounds.back() == window ||
                        original.documents[token] != original.documents[order[row - 1]];
    if (starts) bounds.push_back(row);
    const bool opens = starts && bos && original.positions[token] > 0;
    batch.tokens.push_back(opens ? *bos : original.tokens[token]);
    batch.positions.push_back(row - bounds.back());
    result.rows[token] = row;
  }
  bounds.push_back(count);

  // Stretches of one length are ordinary samples, for which attention is faster.
  const auto lengths = bounds | std::views::pairwise_transform(
                                    [](int64_t begin, int64_t end) { return end - begin; });
  const bool even = std::ranges::min(lengths) == std::ranges::max(lengths);
  batch.samples = even ? std::ssize(bounds) - 1 : 1;
  if (!even) batch.attention_bounds = {bounds};
  return result;
}

}  // namespace endprompt
