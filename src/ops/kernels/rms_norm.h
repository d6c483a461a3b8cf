#pragma once

#include "ops/kernels/fp8.h"

namespace endprompt::ops::kernels {

template <typename T, typename Threads>
ENDPROMPT_INLINE float inverse_rms(const Threads& team, const T* x, int64_t width, float epsilon) {
  const float squares = team.sum(width, [&](auto at) {
    const auto value = at.load(x);
    return value * value;
  });
  return 1 / sqrtf(squares / static_cast<float>(width) + epsilon);
}

template <typename T>
struct RmsNorm {
  Rows<T> input;
  const T* residual;  // If not null, it is added to `input` in place first.
  const T* weight;
  RowOutput<T> output;
  float epsilon;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    if (output.fp8.guessed_right()) return;
    const int64_t width = input.width;
    T* x = input[row];
    if (residual != nullptr) {
      team.each(width, [&](auto at) { at.store(x, at.load(x) + at.load(residual + row * width)); });
    }
    // The norm is of the sum as it was rounded, so recomputing from the sum gives the same bits.
    const float scale = inverse_rms(team, x, width, epsilon);
    output.write(team, row, width, [&](auto at) { return at.load(x) * scale * at.load(weight); });
  }
};

/// One team takes kGroup rows and sums their share of the weight gradient into a row of its own.
/// That needs no atomics, so the result does not depend on timing.
template <typename T>
struct RmsNormBackward {
  static constexpr int64_t kGroup = 8;

  Rows<T> input;
  const T* weight;
  Rows<T> gradient;  // Of the output on entry, of the input on return.
  const T* bypass;   // If not null, the gradient that reaches the input by the residual path.
  T* output;         // If not null, the forward result is written here again.
  float* amax;       // Of the input's gradient; may be null.
  float* weight_partials;
  int64_t rows;
  float epsilon;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t group, const Threads& team) const {
    const int64_t width = input.width;
    float* partial = weight_partials + group * width;
    team.each(width, [&](auto at) { at.store(partial, 0.0F); });
    for (int64_t row = group * kGroup; row < rows && row < (group + 1) * kGroup; ++row) {
      const T* x = input[row];
      T* grad = gradient[row];
      const float scale = inverse_rms(team, x, width, epsilon);
      const float dot =
          team.sum(width, [&](auto at) { return at.load(grad) * at.load(weight) * at.load(x); });
      const float along = dot * scale / static_cast<float>(width);
      team.each_with_amax(width, amax, row, [&](auto at) {
        const auto unit = at.load(x) * scale;
        const auto gain = at.load(weight);
        const auto incoming = at.load(grad);
        auto outgoing = (incoming * gain - unit * along) * scale;
        if (bypass != nullptr) outgoing = outgoing + at.load(bypass + row * width);
        at.store(partial, at.load(partial) + incoming * unit);
        at.store(grad, outgoing);
        if (output != nullptr) at.store(output + row * width, unit * gain);
        return outgoing;
      });
    }
  }
};

}  // namespace endprompt::ops::kernels
