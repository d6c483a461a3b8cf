// What the kernels that write fp8 share.

#pragma once

#include <type_traits>

#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Float8_e5m2.h>
#include <c10/util/bit_cast.h>
#ifdef __CUDACC__
#include <cuda_fp8.h>
#endif

#include "ops/kernels/team.h"

namespace endprompt::ops::kernels {

ENDPROMPT_INLINE constexpr float largest_fp8(bool wide_range) { return wide_range ? 57344 : 448; }

/// Packed into words by hand: as an array of bytes, each would take a register.
template <int N>
struct alignas(N) Bytes {
  using Word = std::conditional_t<N % 4 == 0, uint32_t, uint8_t>;
  Word words[N / sizeof(Word)] = {};

  ENDPROMPT_INLINE void set(int i, uint32_t byte) {
    words[i / sizeof(Word)] |= byte << (i % sizeof(Word) * 8);
  }
  ENDPROMPT_INLINE void store(uint8_t* target) const { *reinterpret_cast<Bytes*>(target) = *this; }
};

template <bool Wide>
ENDPROMPT_INLINE uint8_t to_fp8(float x) {
#ifdef __CUDA_ARCH__
  return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, Wide ? __NV_E5M2 : __NV_E4M3);
#else
  constexpr float kLargest = largest_fp8(Wide);
  x = x > kLargest ? kLargest : x < -kLargest ? -kLargest : x;  // A NaN stays one.
  return Wide ? c10::Float8_e5m2(x).x : c10::Float8_e4m3fn(x).x;
#endif
}

/// A matrix that a kernel writes in fp8.
struct Fp8Output {
  uint8_t* by_row;     // May be null.
  uint8_t* by_column;  // May be null.
  float* scale;        // Receives what the bytes must be multiplied by.
  int64_t rows;
  int64_t width;
  bool wide_range;    // e5m2 rather than e4m3.
  const float* amax;  // To scale for.

  // A kernel that computes the matrix is launched with a guess at `amax`, then with the truth.
  const float* guess;  // The first launch's `amax`; null in that launch.
  float* found;        // Receives the largest magnitude that each team computes.

  /// The least power of 2 that fits `largest` into the format, or of 16 for e5m2, which has range
  /// to spare. The steps are coarse so that a guess is likely to give the same one.
  ENDPROMPT_INLINE float scale_for(float largest) const {
    constexpr uint32_t kOctave = 1U << 23;
    constexpr uint32_t kInfinity = 255 * kOctave;
    const uint32_t step = wide_range ? 4 * kOctave : kOctave;
    // One more octave makes the exponent's bias 128, which is a whole number of steps.
    const uint32_t least =
        c10::bit_cast<uint32_t>(fmaxf(largest, 1e-30F) / largest_fp8(wide_range)) + kOctave;
    const uint32_t bits = ((least + step - 1) & ~(step - 1)) - kOctave;
    return c10::bit_cast<float>(bits < kInfinity ? bits : kInfinity);
  }

  ENDPROMPT_INLINE bool guessed_right() const {
    return guess != nullptr && scale_for(*guess) == scale_for(*amax);
  }

  /// What to multiply values by. The first team also writes the scale.
  template <typename Threads>
  ENDPROMPT_INLINE float gain(int64_t index, const Threads& team) const {
    const float step = scale_for(*amax);
    if (index == 0 && team.leads()) *scale = step;
    return 1 / step;
  }
};

/// Where a kernel's rows go: to `values`, or if that is null, to e4m3.
template <typename T>
struct RowOutput {
  T* values;
  Fp8Output fp8;

  template <typename Threads, typename Body>
  ENDPROMPT_INLINE void write(const Threads& team, int64_t row, int64_t width, Body body) const {
    if (values != nullptr)
      return team.each(width, [&](auto at) { at.store(values + row * width, body(at)); });
    const float gain = fp8.gain(row, team);
    team.each_with_amax(width, fp8.found, row, [&]<int W>(Lanes<W> at) {
      const Floats<W> result = body(at);
      Bytes<W> bytes;
      for (int i = 0; i < W; ++i) bytes.set(i, to_fp8<false>(result.lane[i] * gain));
      bytes.store(fp8.by_row + row * width + at.column);
      return result;
    });
  }
};

/// A team's part of a matrix that may be written transposed. A thread takes all kRows rows of its
/// columns, so that each column is one 16-byte store.
struct Tile {
  static constexpr int kRows = 16;
  static constexpr int64_t kWidth = 2048;

  int64_t top;
  int64_t left;
  int64_t width;

  // Neighbouring tiles are stacked, so that they fill the transpose's cache lines together.
  ENDPROMPT_INLINE Tile(int64_t index, const Fp8Output& matrix)
      : top(index % (matrix.rows / kRows) * kRows),
        left(index / (matrix.rows / kRows) * kWidth),
        width(matrix.width - left < kWidth ? matrix.width - left : kWidth) {}

  /// Calls `body(row, row % 4)`, unrolled by four; all sixteen at once would spill registers.
  template <typename Body>
  ENDPROMPT_INLINE void each_row(Body body) const {
    ENDPROMPT_ROLLED
    for (int64_t first = top; first < top + kRows; first += 4) {
      ENDPROMPT_UNROLLED
      for (int place = 0; place < 4; ++place) body(first + place, place);
    }
  }
};

/// One thread's W columns of a tile, from `left` on.
template <bool Wide, int W>
class TileColumns {
 public:
  ENDPROMPT_INLINE TileColumns(const Fp8Output& output, int64_t left)
      : output_(output), left_(left) {}

  /// Takes scaled values, and what `Tile::each_row` gives.
  ENDPROMPT_INLINE void add(int64_t row, int place, const Floats<W>& values) {
    Bytes<W> bytes;
    for (int i = 0; i < W; ++i) {
      Bytes<Tile::kRows>& column = columns_[i];
      if (place == 0) column = {{column.words[1], column.words[2], column.words[3], 0}};
      const uint8_t byte = to_fp8<Wide>(values.lane[i]);
      bytes.set(i, byte);
      column.set(Tile::kRows - 4 + place, byte);
    }
    if (output_.by_row != nullptr) bytes.store(output_.by_row + row * output_.width + left_);
  }

  ENDPROMPT_INLINE void finish(const Tile& tile) const {
    if (output_.by_column == nullptr) return;
    for (int i = 0; i < W; ++i)
      columns_[i].store(output_.by_column + (left_ + i) * output_.rows + tile.top);
  }

 private:
  const Fp8Output& output_;
  int64_t left_;
  Bytes<Tile::kRows> columns_[W];
};

}  // namespace endprompt::ops::kernels
