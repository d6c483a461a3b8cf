#pragma once

#include "ops/kernels/fp8.h"

namespace endprompt::ops::kernels {

template <typename T>
struct RowAmax {
  const T* input;
  float* amax;
  int64_t width;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t row, const Threads& team) const {
    team.each_with_amax(width, amax, row, [&](auto at) { return at.load(input + row * width); });
  }
};

template <typename T>
struct Quantize {
  const T* input;
  Fp8Output output;

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t index, const Threads& team) const {
    output.wide_range ? run<true>(index, team) : run<false>(index, team);
  }

 private:
  template <bool Wide, typename Threads>
  ENDPROMPT_INLINE void run(int64_t index, const Threads& team) const {
    const float gain = output.gain(index, team);
    const Tile tile(index, output);
    team.each(tile.width, [&]<int W>(Lanes<W> at) {
      at.column += tile.left;
      TileColumns<Wide, W> columns(output, at.column);
      tile.each_row([&](int64_t row, int place) {
        columns.add(row, place, at.load(input + row * output.width) * gain);
      });
      columns.finish(tile);
    });
  }
};

}  // namespace endprompt::ops::kernels
