#pragma once

#include <type_traits>

#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Float8_e5m2.h>
#ifdef __CUDACC__
#include <cuda_fp8.h>
#endif

#include "ops/kernels/team.h"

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

/// Scales a matrix to fill an fp8 format, and writes it in either order or both. A thread takes
/// kTileRows rows of its columns, so that each column of the transpose is one 16-byte store.
template <typename T>
struct Quantize {
  static constexpr int kTileRows = 16;
  static constexpr int64_t kTileWidth = 2048;

  const T* input;
  const float* amax;
  uint8_t* by_row;     // May be null.
  uint8_t* by_column;  // May be null.
  float* scale;        // Receives what the bytes must be multiplied by.
  int64_t rows;
  int64_t width;
  bool wide_range;  // e5m2 rather than e4m3.

  template <typename Threads>
  ENDPROMPT_INLINE void operator()(int64_t tile, const Threads& team) const {
    if (wide_range) {
      run<true>(tile, team);
    } else {
      run<false>(tile, team);
    }
  }

 private:
  /// Packed into words by hand: as an array of bytes, each would take a register.
  template <int N>
  struct alignas(N) Bytes {
    using Word = std::conditional_t<N % 4 == 0, uint32_t, uint8_t>;
    Word words[N / sizeof(Word)] = {};

    ENDPROMPT_INLINE void set(int i, uint32_t byte) {
      words[i / sizeof(Word)] |= byte << (i % sizeof(Word) * 8);
    }
  };

  template <bool Wide>
  ENDPROMPT_INLINE static uint8_t encode(float x) {
#ifdef __CUDA_ARCH__
    return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, Wide ? __NV_E5M2 : __NV_E4M3);
#else
    constexpr float kLargest = Wide ? 57344 : 448;
    x = x > kLargest ? kLargest : x < -kLargest ? -kLargest : x;  // A NaN stays one.
    return Wide ? c10::Float8_e5m2(x).x : c10::Float8_e4m3fn(x).x;
#endif
  }

  template <bool Wide, typename Threads>
  ENDPROMPT_INLINE void run(int64_t tile, const Threads& team) const {
    const float step = fmaxf(*amax, 1e-30F) / (Wide ? 57344.0F : 448.0F);
    const float gain = 1 / step;
    if (tile == 0 && team.leads()) *scale = step;
    // Neighbouring tiles are stacked, so that they fill the transpose's cache lines together.
    const int64_t top = tile % (rows / kTileRows) * kTileRows;
    const int64_t left = tile / (rows / kTileRows) * kTileWidth;
    team.each(width - left < kTileWidth ? width - left : kTileWidth, [&]<int W>(Lanes<W> at) {
      Bytes<kTileRows> columns[W];
      Lanes<W> cursor{top * width + left + at.column};
      ENDPROMPT_ROLLED  // Four rows at a time; all sixteen at once would spill registers.
          for (int quarter = 0; quarter < 4; ++quarter) {
        for (auto& column : columns)
          column = {{column.words[1], column.words[2], column.words[3], 0}};
        ENDPROMPT_UNROLLED
        for (int r = kTileRows - 4; r < kTileRows; ++r, cursor.column += width) {
          const Floats<W> values = cursor.load(input) * gain;
          Bytes<W> row;
          for (int i = 0; i < W; ++i) {
            const uint8_t byte = encode<Wide>(values.lane[i]);
            row.set(i, byte);
            columns[i].set(r, byte);
          }
          if (by_row != nullptr) *reinterpret_cast<Bytes<W>*>(by_row + cursor.column) = row;
        }
      }
      if (by_column == nullptr) return;
      for (int i = 0; i < W; ++i) {
        *reinterpret_cast<Bytes<kTileRows>*>(by_column + (left + at.column + i) * rows + top) =
            columns[i];
      }
    });
  }
};

}  // namespace endprompt::ops::kernels
