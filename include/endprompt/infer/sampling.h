#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

namespace endprompt::infer {

struct Sampling {
  double temperature = 0;  ///< 0 is greedy.
  double top_p = 1;        ///< Only the likeliest tokens that together have this much probability.
};

/// An int64 token for each row of `logits`, decided by that row's uniform draw in (0, 1).
at::Tensor sample(const at::Tensor& logits, Sampling sampling, const std::vector<float>& draws);

}  // namespace endprompt::infer
