#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "endprompt/base/math.h"

namespace endprompt::hf {

/// Named tensors that are read a piece at a time, so that no second copy of a model is ever held.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  /// Fills `out` with the flattened tensor's elements from `first` on. Safe from several threads.
  virtual void read(const std::string& name, int64_t first, std::span<float> out) const = 0;

  /// A tensor's first `count` elements.
  std::vector<float> values(const std::string& name, int64_t count) const {
    std::vector<float> result(count);
    read(name, 0, result);
    return result;
  }

  /// Calls `visit(first, values)` for consecutive pieces of `range` that fit a core's cache. Each
  /// is a whole number of `row` elements long.
  template <typename Visit>
  void stream(const std::string& name, Range range, Visit&& visit, int64_t row = 1) const {
    const int64_t step = round_up(int64_t{1} << 18, row);
    std::vector<float> buffer(std::clamp<int64_t>(range.size(), 0, step));
    for (int64_t first = range.begin; first < range.end; first += step) {
      const auto piece = std::span(buffer).first(std::min(step, range.end - first));
      read(name, first, piece);
      visit(first, piece);
    }
  }
};

}  // namespace endprompt::hf
