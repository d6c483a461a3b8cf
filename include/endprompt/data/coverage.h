#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "endprompt/base/math.h"
#include "endprompt/data/batch.h"

namespace endprompt {

/// How much supervision each relative distance gets: the loss weight of a query, summed over the
/// keys that it sees at that distance, for an average sample and head.
class Coverage {
 public:
  Coverage(int64_t window, BatchShape shape)
      : shape_(shape), weights_(window + 1), keys_(window + 1) {}

  void add(const Sample& sample);

  /// For each distance in the window. It is exactly 0 where there is none.
  std::vector<double> by_distance() const;
  /// The longest stretch of distances with no supervision, which may be empty.
  Range widest_gap() const;

  /// Bar charts, on a logarithmic scale.
  std::string to_text() const;
  std::string to_svg() const;

 private:
  void add_segment(const Batch& batch, Range segment, double share);

  BatchShape shape_;
  int64_t samples_ = 0;
  // As differences from one distance to the next.
  std::vector<double> weights_;
  std::vector<int64_t> keys_;
};

}  // namespace endprompt
