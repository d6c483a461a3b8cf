#pragma once

#include "ops/kernels/rounding.h"
#include "ops/kernels/team.h"

namespace endprompt::ops::kernels {

template <typename T>
struct SumOfSquares {
  const T* values;
  float* partials;  // One for each flat row.
  int64_t size;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    const float total = team.sum(flat_row_width(size, row), [&](auto at) {
      const auto value = at.load(values + row * kFlatRow);
      return value * value;
    });
    if (team.leads()) partials[row] = total;
  }
};

template <typename T>
struct Accumulate {
  T* total;
  const float* addend;
  int64_t size;
  StateRounding rounding;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    const int64_t start = row * kFlatRow;
    team.each(flat_row_width(size, row), [&](auto at) {
      rounding.store(at, total, start, at.load(total + start) + at.load(addend + start), 0);
    });
  }
};

/// Clips, updates and clears the gradient in one pass over memory.
template <typename T, typename Gradient>
struct AdamW {
  T* weights;
  Gradient* gradient;
  T* first_moment;
  T* second_moment;
  Bf16* working_copy;  // If not null, receives the new weights.
  int64_t size;
  StateRounding rounding;

  const float* gradient_norm;
  float max_norm;
  float first_rate;   // 1 - beta1
  float second_rate;  // 1 - beta2
  float retention;    // 1 - learning rate * weight decay
  float step_size;    // learning rate / (1 - beta1^step)
  float unbias;       // 1 / sqrt(1 - beta2^step)
  float epsilon;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    const int64_t start = row * kFlatRow;
    const float norm = *gradient_norm;
    const bool finite = norm < INFINITY;
    const float clip = fminf(1, max_norm / (norm + 1e-6F));
    team.each(flat_row_width(size, row), [&](auto at) {
      if (finite) {
        const auto g = at.load(gradient + start) * clip;
        auto m = at.load(first_moment + start);
        auto v = at.load(second_moment + start);
        m = m + (g - m) * first_rate;
        v = v + (g * g - v) * second_rate;
        const auto spread = v.map([](float x) { return sqrtf(x); }) * unbias + epsilon;
        const auto w = at.load(weights + start) * retention - m / spread * step_size;
        rounding.store(at, first_moment, start, m, 1);
        rounding.store(at, second_moment, start, v, 2);
        rounding.store(at, weights, start, w, 3);
        if (working_copy != nullptr) at.store(working_copy + start, w);
      }
      at.store(gradient + start, 0.0F);
    });
  }
};

}  // namespace endprompt::ops::kernels
