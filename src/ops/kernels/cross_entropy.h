#pragma once

#include "ops/kernels/team.h"

namespace endprompt::ops::kernels {

/// Writes each row's weighted loss, and turns its logits into their gradient in place.
template <typename T>
struct CrossEntropy {
  T* logits;
  const int64_t* targets;
  const float* weights;
  float* losses;
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    T* x = logits + row * width;
    const int64_t target = targets[row];
    const float weight = weights[row];
    // Read before the reductions, whose barriers then keep it ahead of the overwriting below.
    const auto target_logit = static_cast<float>(x[target]);
    const float maximum = team.max(width, [&](auto at) { return at.load(x); });
    const auto exponentials = [&](auto at) {
      return at.load(x).map([&](float logit) { return softmax_exp(logit - maximum); });
    };
    const float total = team.sum(width, exponentials);
    if (team.leads()) losses[row] = weight * (logf(total) + (maximum - target_logit));
    const float share = weight / total;
    team.each(width, [&]<int W>(Lanes<W> at) {
      const auto hit = static_cast<int>(target - at.column);
      const auto wanted = Floats<W>::from([&](int i) { return i == hit ? weight : 0; });
      at.store(x, exponentials(at) * share - wanted);
    });
  }
};

}  // namespace endprompt::ops::kernels
