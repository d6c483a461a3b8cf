#pragma once

#include "ops/kernels/fp8.h"

namespace endprompt::ops::kernels {

template <int W>
ENDPROMPT_INLINE Floats<W> sigmoid(const Floats<W>& x) {
  return x.map([](float value) { return 1 / (1 + expf(-value)); });
}

template <typename T>
struct Swiglu {
  const T* gate_up;
  RowOutput<T> output;
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    if (output.fp8.guessed_right()) return;
    const T* gates = gate_up + 2 * row * width;
    output.write(team, row, width, [&](auto at) {
      const auto gate = at.load(gates);
      return gate * sigmoid(gate) * at.load(gates + width);
    });
  }
};

template <int W>
struct SwigluDerivatives {
  Floats<W> of_gate;
  Floats<W> of_up;
  Floats<W> output;
};

template <int W, typename T>
ENDPROMPT_INLINE SwigluDerivatives<W> differentiate_swiglu(Lanes<W> at, const T* gate_up,
                                                           const T* gradient, int64_t row,
                                                           int64_t width) {
  const auto gate = at.load(gate_up + 2 * row * width);
  const auto up = at.load(gate_up + (2 * row + 1) * width);
  const auto incoming = at.load(gradient + row * width);
  const auto open = sigmoid(gate);
  const auto silu = gate * open;
  return {incoming * up * (open + silu * (1.0F - open)), incoming * silu, silu * up};
}

template <typename T>
struct SwigluBackward {
  T* gate_up;   // Becomes its own gradient.
  T* gradient;  // Of the output on entry; the output itself on return.
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    team.each(width, [&](auto at) {
      const auto result = differentiate_swiglu(at, gate_up, gradient, row, width);
      at.store(gate_up + 2 * row * width, result.of_gate);
      at.store(gate_up + (2 * row + 1) * width, result.of_up);
      at.store(gradient + row * width, result.output);
    });
  }
};

/// By tiles of the output.
template <typename T>
struct SwigluBackwardToFp8 {
  const T* gate_up;
  const T* gradient;
  Fp8Output of_gate_up;  // e5m2
  Fp8Output output;      // e4m3

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t index, const Threads& team) const {
    if (of_gate_up.guessed_right()) return;
    const float gain = of_gate_up.gain(index, team);
    const float output_gain = output.gain(index, team);
    const Tile tile(index, output);
    // Three sets of columns fit in a thread's registers only at half the width.
    const float largest = team.with_half_the_lanes().max(tile.width, [&]<int W>(Lanes<W> at) {
      at.column += tile.left;
      TileColumns<true, W> gates(of_gate_up, at.column);
      TileColumns<true, W> ups(of_gate_up, output.width + at.column);
      TileColumns<false, W> outputs(output, at.column);
      Floats<W> most = 0;
      tile.each_row([&](int64_t row, int place) {
        const auto result = differentiate_swiglu(at, gate_up, gradient, row, output.width);
        gates.add(row, place, result.of_gate * gain);
        ups.add(row, place, result.of_up * gain);
        outputs.add(row, place, result.output * output_gain);
        most = most.zip(result.of_gate.abs(), Larger{}).zip(result.of_up.abs(), Larger{});
      });
      gates.finish(tile);
      ups.finish(tile);
      outputs.finish(tile);
      return most;
    });
    if (team.leads()) of_gate_up.found[index] = largest;
  }
};

}  // namespace endprompt::ops::kernels
