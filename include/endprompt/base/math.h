#pragma once

#include <cstdint>

namespace endprompt {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }

  /// Piece `index` of `count` pieces whose sizes differ by at most one, the larger ones first.
  constexpr Range piece(int64_t index, int64_t count) const {
    const auto start = [&](int64_t i) {
      return begin + i * (size() / count) + (i < size() % count ? i : size() % count);
    };
    return {start(index), start(index + 1)};
  }

  constexpr Range overlap(Range other) const {
    return {begin > other.begin ? begin : other.begin, end < other.end ? end : other.end};
  }

  friend constexpr bool operator==(Range, Range) = default;
};

}  // namespace endprompt
