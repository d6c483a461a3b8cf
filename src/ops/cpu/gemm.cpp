#include "ops/cpu/gemm.h"

#include <algorithm>

#include <omp.h>

#include "endprompt/base/math.h"
#include "endprompt/base/parallel.h"

namespace endprompt::ops::cpu {
namespace {

// A slab of b, kDepth by kPanels * kWidth, is packed once and stays in the second-level cache while
// strips of a, kHeight by kDepth, pass over it.
constexpr int64_t kDepth = 256;
constexpr int64_t kWidth = 64;
constexpr int64_t kPanels = 6;
constexpr int64_t kHeight = 96;

void multiply_slabs(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  thread_local const Tile strip(kHeight, kDepth);
  thread_local const Tile slab(kPanels * kDepth, kWidth);
  const int64_t steps = ceil_div(a.columns, kDepth);
  for (int64_t step = 0; step < steps; ++step) {
    const Range sum = Range{0, a.columns}.piece(step, steps);
    const auto panel = [&](int64_t left) {
      const int64_t width = std::min(kWidth, c.columns - left);
      return slab.corner(0, 0).block(left / kWidth * kDepth, 0, sum.size(), width);
    };
    for (int64_t left = 0; left < c.columns; left += kWidth) {
      copy(b.block(sum.begin, left, sum.size(), panel(left).columns), panel(left));
    }
    for (int64_t top = 0; top < c.rows; top += kHeight) {
      const int64_t height = std::min(kHeight, c.rows - top);
      const Matrix rows = strip.hold(a.block(top, sum.begin, height, sum.size()));
      for (int64_t left = 0; left < c.columns; left += kWidth) {
        multiply_tiles(c.block(top, left, height, panel(left).columns), rows, panel(left),
                       accumulate || step > 0);
      }
    }
  }
}

}  // namespace

bool prefers_blocked_gemm() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

void blocked_gemm(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  const int64_t panels = ceil_div(c.columns, kWidth);
  const int64_t strips = ceil_div(c.rows, kHeight);
  const int64_t across = ceil_div(panels, kPanels);
  // A few tasks a thread even out the load; more would pack the same slab more often.
  const int64_t down = std::min(strips, ceil_div(int64_t{4} * omp_get_max_threads(), across));
  parallel_tasks(across * down, [&](int64_t task) {
    const Range rows = Range{0, strips}.piece(task % down, down);
    const Range columns = Range{0, panels}.piece(task / down, across);
    const int64_t top = rows.begin * kHeight;
    const int64_t left = columns.begin * kWidth;
    const int64_t height = std::min(rows.end * kHeight, c.rows) - top;
    const int64_t width = std::min(columns.end * kWidth, c.columns) - left;
    multiply_slabs(c.block(top, left, height, width), a.row_block(top, height),
                   b.block(0, left, b.rows, width), accumulate);
  });
}

}  // namespace endprompt::ops::cpu
