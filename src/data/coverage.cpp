#include "endprompt/data/coverage.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>

#include "endprompt/base/svg.h"

namespace endprompt {
namespace {

struct Bar {
  Range distances;
  double mean;
  double height;  ///< From 0 to 1, by the logarithm of the mean.
};

/// The scale runs from the power of ten below the least mean above 0 to that above the greatest.
std::pair<std::vector<Bar>, Range> bars_of(const std::vector<double>& weights, int64_t count) {
  std::vector<Bar> bars;
  Range decades{INT32_MAX, INT32_MIN};
  count = std::min(count, std::ssize(weights));
  for (int64_t i = 0; i < count; ++i) {
    const Range part = Range{0, std::ssize(weights)}.piece(i, count);
    const double mean =
        std::reduce(weights.begin() + part.begin, weights.begin() + part.end) / double(part.size());
    bars.push_back({part, mean});
    if (mean == 0) continue;
    const int64_t above = std::llround(std::ceil(std::log10(mean)));
    decades = {std::min(decades.begin, above - 1), std::max(decades.end, above)};
  }
  for (Bar& bar : bars) {
    if (bar.mean > 0)
      bar.height = (std::log10(bar.mean) - double(decades.begin)) / double(decades.size());
  }
  return {bars, decades};
}

}  // namespace

void Coverage::add(const Sample& sample) {
  Batch batch = collate({&sample, 1}, shape_, 1);
  if (batch.attention_bounds.empty()) batch.attention_bounds = {{0, shape_.length}};
  for (const std::vector<int64_t>& bounds : batch.attention_bounds) {
    for (size_t i = 1; i < bounds.size(); ++i)
      add_segment(batch, {bounds[i - 1], bounds[i]}, 1 / double(batch.attention_bounds.size()));
  }
  ++samples_;
}

// A query sees each run of consecutive positions at a run of consecutive distances.
void Coverage::add_segment(const Batch& batch, Range segment, double share) {
  std::vector<Range> runs;
  for (int64_t query = segment.begin; query < segment.end; ++query) {
    const int64_t position = batch.positions[query];
    if (runs.empty() || position > runs.back().end) runs.push_back({position});
    runs.back().end = position + 1;
    if (batch.weights[query] == 0) continue;
    for (const Range run : runs) {
      for (const auto& [distance, sign] :
           {std::pair(position - run.end + 1, 1), {position - run.begin + 1, -1}}) {
        weights_[distance] += sign * share * batch.weights[query];
        keys_[distance] += sign;
      }
    }
  }
}

std::vector<double> Coverage::by_distance() const {
  std::vector<double> result;
  double weight = 0;
  int64_t keys = 0;
  for (size_t distance = 0; distance + 1 < keys_.size(); ++distance) {
    keys += keys_[distance];
    weight = keys == 0 ? 0 : weight + weights_[distance];
    result.push_back(weight / double(samples_));
  }
  return result;
}

Range Coverage::widest_gap() const {
  Range widest;
  Range gap;
  for (const double weight : by_distance()) {
    ++gap.end;
    if (weight > 0) gap.begin = gap.end;
    if (gap.size() > widest.size()) widest = gap;
  }
  return widest;
}

std::string Coverage::to_text() const {
  constexpr double kWidth = 40;
  std::string text = std::format(
      "Supervision by distance (loss weight for each distance in a sample, over {} samples; log "
      "scale)\n",
      samples_);
  for (const Bar& bar : bars_of(by_distance(), 16).first) {
    text += std::format("{:>9} to {:<9}{:>10.4g} {}\n", bar.distances.begin, bar.distances.end - 1,
                        bar.mean,
                        std::string(static_cast<size_t>(std::ceil(kWidth * bar.height)), '#'));
  }
  return text;
}

std::string Coverage::to_svg() const {
  constexpr double kLeft = 60;
  constexpr double kTop = 40;
  constexpr double kWidth = 640;
  constexpr double kHeight = 220;
  const std::vector<double> weights = by_distance();
  const auto x_of = [&](int64_t distance) {
    return kLeft + kWidth * double(distance) / double(weights.size());
  };
  Svg svg(kLeft + kWidth + 40, kTop + kHeight + 56);
  svg.label(kLeft + kWidth / 2, 16,
            std::format("Loss weight for each distance in a sample, over {} samples", samples_));
  svg.label(kLeft + kWidth / 2, kTop + kHeight + 38, "distance from query to key");

  if (const Range gap = widest_gap(); gap.size() > std::ssize(weights) / 4) {
    svg.box(x_of(gap.begin), kTop, x_of(gap.end) - x_of(gap.begin), kHeight, "#f7ecd6");
    svg.label(x_of(gap.begin + gap.size() / 2), kTop + 14,
              std::format("gap: {} to {}", gap.begin, gap.end - 1));
  }
  const auto [bars, decades] = bars_of(weights, 320);
  for (int64_t decade = decades.begin; decade <= decades.end; ++decade) {
    const double y = kTop + kHeight * double(decades.end - decade) / double(decades.size());
    svg.box(kLeft, y, kWidth, 0.5, "#999");
    svg.label(kLeft / 2, y, std::format("{:g}", std::pow(10, decade)));
  }
  for (const Bar& bar : bars) {
    const double left = x_of(bar.distances.begin);
    if (bar.mean > 0)
      svg.box(left, kTop + kHeight * (1 - bar.height), x_of(bar.distances.end) - left,
              kHeight * bar.height, "#14508c");
  }
  for (int64_t tick = 0; tick <= 8; ++tick) {
    const int64_t distance = std::ssize(weights) * tick / 8;
    svg.label(x_of(distance), kTop + kHeight + 14, std::to_string(distance));
  }
  return svg.text();
}

}  // namespace endprompt
