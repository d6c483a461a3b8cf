#pragma once

#include "ops/kernels/team.h"

namespace endprompt::ops {

inline constexpr int kWarpSize = 32;
inline constexpr int kLargestBlock = 256;

/// A team's backend for a block of warps. `Hardware` gives thread(), barrier(), warp_reduce(value,
/// op), whose result a warp's first thread gets, and partials(), a shared float for each warp. The
/// tests run this on real threads, where a sanitizer can see a missing barrier.
template <typename Hardware, int Threads>
struct Block {
  static constexpr int kLanes = 8;  // 16 bytes of bf16.
  static constexpr int kThreads = Threads;

  ENDPROMPT_INLINE static int rank() { return Hardware::thread(); }

  template <typename Op>
  ENDPROMPT_INLINE static float all_reduce(float value, Op op) {
    float* partials = Hardware::partials();
    value = Hardware::warp_reduce(value, op);
    if (rank() % kWarpSize == 0) partials[rank() / kWarpSize] = value;
    Hardware::barrier();
    value = partials[0];
    for (int warp = 1; warp < Threads / kWarpSize; ++warp) value = op(value, partials[warp]);
    Hardware::barrier();  // The next reduction reuses the partials.
    return value;
  }
};

/// Calls `run.template operator()<Threads>()` with the block size for rows of `width`.
template <typename Run>
void with_block_size(int64_t width, Run run) {
  // One attention head would leave a larger block idle.
  width <= 512 ? run.template operator()<kWarpSize>() : run.template operator()<kLargestBlock>();
}

}  // namespace endprompt::ops
