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
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    const T* gates = gate_up + 2 * row * width;
    team.each(width, [&](auto at) {
      const auto gate = at.load(gates);
      at.store(output + row * width, gate * sigmoid(gate) * at.load(gates + width));
    });
  }
};

template <typename T>
struct SwigluBackward {
  T* gate_up;   // Becomes its own gradient.
  T* gradient;  // Of the output on entry; the output itself on return.
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    T* gates = gate_up + 2 * row * width;
    team.each(width, [&](auto at) {
      const auto gate = at.load(gates);
      const auto up = at.load(gates + width);
      const auto incoming = at.load(gradient + row * width);
      const auto open = sigmoid(gate);
      const auto silu = gate * open;
      at.store(gates, incoming * up * (open + silu * (1.0F - open)));
      at.store(gates + width, incoming * silu);
      at.store(gradient + row * width, silu * up);
    });
  }
};

}  // namespace endprompt::ops::kernels
