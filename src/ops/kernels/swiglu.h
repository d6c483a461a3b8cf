#pragma once

#include "ops/kernels/team.h"

namespace endprompt::ops::kernels {

template <int W>
ENDPROMPT_INLINE Floats<W> sigmoid(const Floats<W>& x) {
  return x.map([](float value) { return 1 / (1 + expf(-value)); });
}

template <typename T>
struct Swiglu {
  const T* gate_up;
  T* output;
  float* amax;  // Of the output; may be null.
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    const T* gates = gate_up + 2 * row * width;
    team.each_with_amax(width, amax, row, [&](auto at) {
      const auto gate = at.load(gates);
      const auto result = gate * sigmoid(gate) * at.load(gates + width);
      at.store(output + row * width, result);
      return result;
    });
  }
};

template <typename T>
struct SwigluBackward {
  T* gate_up;   // Becomes its own gradient.
  T* gradient;  // Of the output on entry; the output itself on return.
  float* amax;  // Of the gradient of `gate_up`; may be null.
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    T* gates = gate_up + 2 * row * width;
    team.each_with_amax(width, amax, row, [&](auto at) {
      const auto gate = at.load(gates);
      const auto up = at.load(gates + width);
      const auto incoming = at.load(gradient + row * width);
      const auto open = sigmoid(gate);
      const auto silu = gate * open;
      const auto gate_gradient = incoming * up * (open + silu * (1.0F - open));
      const auto up_gradient = incoming * silu;
      at.store(gates, gate_gradient);
      at.store(gates + width, up_gradient);
      at.store(gradient + row * width, silu * up);
      return gate_gradient.abs().zip(up_gradient.abs(),
                                     [](float a, float b) { return a > b ? a : b; });
    });
  }
};

}  // namespace endprompt::ops::kernels
