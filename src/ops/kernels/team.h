#pragma once

#include <cmath>
#include <cstdint>

#include "ops/kernels/lanes.h"

namespace endprompt::ops {

struct Larger {
  ENDPROMPT_INLINE float operator()(float a, float b) const { return a > b ? a : b; }
};

template <typename Backend>
struct HalfLanes : Backend {
  static constexpr int kLanes = Backend::kLanes / 2;
};

/// The threads that work on one row: a single CPU thread, or a CUDA block.
///
/// `Backend` gives kLanes, kThreads, this thread's rank(), and all_reduce(value, op). A thread is
/// handed the same columns by every call of the same width, so it may reread what it has stored.
template <typename Backend>
class Team {
 public:
  /// Calls `body(line, lanes)` over the columns [0, width) of each of `lines` lines.
  template <typename Body>
  ENDPROMPT_INLINE void each(int lines, int width, Body body) const {
    const int packs = width / kLanes;
    const int tail = width % kLanes;
    for (int i = Backend::rank(); i < lines * packs; i += Backend::kThreads) {
      body(i / packs, Lanes<kLanes>{int64_t{i % packs} * kLanes});
    }
    for (int i = Backend::rank(); i < lines * tail; i += Backend::kThreads) {
      body(i / tail, Lanes<1>{width - tail + i % tail});
    }
  }

  /// Calls `body(lanes)` over the columns [0, width).
  template <typename Body>
  ENDPROMPT_INLINE void each(int64_t width, Body body) const {
    const int64_t packed = width - width % kLanes;
    for (int64_t i = int64_t{Backend::rank()} * kLanes; i < packed; i += kStride) {
      body(Lanes<kLanes>{i});
    }
    for (int64_t i = packed + Backend::rank(); i < width; i += Backend::kThreads) body(Lanes<1>{i});
  }

  /// The sum of what `body(lanes)` returns over the columns. Every thread gets it.
  template <typename Body>
  ENDPROMPT_INLINE float sum(int64_t width, Body body) const {
    return reduce(width, 0, Plus{}, body);
  }

  template <typename Body>
  ENDPROMPT_INLINE float max(int64_t width, Body body) const {
    return reduce(width, -INFINITY, Larger{}, body);
  }

  /// As `each`. Unless `amax` is null, `amax[row]` gets the largest magnitude that `body`
  /// returns.
  template <typename Body>
  ENDPROMPT_INLINE void each_with_amax(int64_t width, float* amax, int64_t row, Body body) const {
    if (amax == nullptr) return each(width, body);
    const float largest = max(width, [&](auto at) { return body(at).abs(); });
    if (leads()) amax[row] = largest;
  }

  ENDPROMPT_INLINE Team<HalfLanes<Backend>> with_half_the_lanes() const { return {}; }

  /// True in exactly one thread.
  ENDPROMPT_INLINE bool leads() const { return Backend::rank() == 0; }

 private:
  static constexpr int kLanes = Backend::kLanes;
  static constexpr int64_t kStride = int64_t{kLanes} * Backend::kThreads;

  struct Plus {
    ENDPROMPT_INLINE float operator()(float a, float b) const { return a + b; }
  };

  template <typename Op, typename Body>
  ENDPROMPT_INLINE float reduce(int64_t width, float identity, Op op, Body body) const {
    Floats<kLanes> wide = identity;
    float result = identity;
    each(width, [&]<int W>(Lanes<W> at) {
      if constexpr (W == kLanes) {
        wide = wide.zip(body(at), op);
      } else {
        result = op(result, body(at).lane[0]);
      }
    });
    for (const float lane : wide.lane) result = op(result, lane);
    return Backend::all_reduce(result, op);
  }
};

/// The CPU's backend.
struct OneThread {
  static constexpr int kLanes = 16;
  static constexpr int kThreads = 1;
  static int rank() { return 0; }
  static float all_reduce(float value, auto /*op*/) { return value; }
};

/// Rows of `width` elements that lie in runs of `run` rows, such as the heads of each token in a
/// slice of the QKV matrix.
template <typename T>
struct Rows {
  T* data;
  int64_t width;
  int64_t run;
  int64_t run_stride;

  ENDPROMPT_INLINE T* operator[](int64_t row) const {
    return data + row / run * run_stride + row % run * width;
  }
};

/// Flat buffers are cut into rows of this many elements.
inline constexpr int64_t kFlatRow = 8192;

ENDPROMPT_INLINE int64_t flat_row_width(int64_t size, int64_t row) {
  const int64_t rest = size - row * kFlatRow;
  return rest < kFlatRow ? rest : kFlatRow;
}

}  // namespace endprompt::ops
