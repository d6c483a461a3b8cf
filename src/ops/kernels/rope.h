#pragma once

#include "ops/kernels/team.h"

namespace endprompt::ops::kernels {

/// Turns element j of each head together with element j + half, as Hugging Face checkpoints pair
/// them. A row is one token. Input and output may be the same.
template <typename T>
struct Rotate {
  Rows<T> input;
  Rows<T> output;
  const float* cos;
  const float* sin;
  float direction;  // 1 forward; -1 is the transpose, and so the backward.

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t token, const Threads& team) const {
    const int64_t half = input.width / 2;
    const T* from = input.data + token * input.run_stride;
    T* to = output.data + token * output.run_stride;
    team.each(static_cast<int>(input.run), static_cast<int>(half), [&](int head, auto at) {
      const int64_t start = head * input.width;
      const auto c = at.load(cos + token * half);
      const auto s = at.load(sin + token * half) * direction;
      const auto x = at.load(from + start);
      const auto y = at.load(from + start + half);
      at.store(to + start, x * c - y * s);
      at.store(to + start + half, y * c + x * s);
    });
  }
};

}  // namespace endprompt::ops::kernels
