#include "ops/cpu/thin.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "endprompt/base/math.h"
#include "ops/cpu/simd.h"
#include "ops/kernels/lanes.h"

namespace endprompt::ops::cpu {
namespace {

/// c = a columns^T on this thread. Four columns at a time share each load of `a`.
ENDPROMPT_SIMD_CLONES void dot_rows(Matrix c, Matrix a, Matrix columns, bool accumulate) {
  for (int64_t j = 0; j < columns.rows; j += 4) {
    const auto column = [&](int64_t offset) {
      return columns.row(std::min(j + offset, columns.rows - 1));
    };
    const float* b0 = column(0);
    const float* b1 = column(1);
    const float* b2 = column(2);
    const float* b3 = column(3);
    for (int64_t i = 0; i < a.rows; ++i) {
      const float* x = a.row(i);
      float s0 = 0, s1 = 0, s2 = 0, s3 = 0;
#pragma omp simd reduction(+ : s0, s1, s2, s3)
      for (int64_t k = 0; k < a.columns; ++k) {
        s0 += x[k] * b0[k];
        s1 += x[k] * b1[k];
        s2 += x[k] * b2[k];
        s3 += x[k] * b3[k];
      }
      const float sums[] = {s0, s1, s2, s3};
      float* out = c.row(i) + j;
      for (int64_t n = 0; n < 4 && j + n < columns.rows; ++n)
        out[n] = accumulate ? out[n] + sums[n] : sums[n];
    }
  }
}

struct Softmax {
  float maximum;
  float total;
};

/// Scales scores and turns them into exponentials, relative to the highest.
ENDPROMPT_SIMD_CLONES Softmax exponentiate(float* scores, int64_t count, float scale) {
  float maximum = -INFINITY;
  float total = 0;
#pragma omp simd reduction(max : maximum)
  for (int64_t j = 0; j < count; ++j) maximum = std::max(maximum, scores[j] *= scale);
#pragma omp simd reduction(+ : total)
  for (int64_t j = 0; j < count; ++j) total += scores[j] = softmax_exp(scores[j] - maximum);
  return {maximum, total};
}

}  // namespace

void thin_gemm(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  constexpr int64_t kColumns = 32;
#pragma omp parallel for schedule(static)
  for (int64_t left = 0; left < c.columns; left += kColumns) {
    const int64_t width = std::min(kColumns, c.columns - left);
    dot_rows(c.block(0, left, c.rows, width), a, b.transposed().row_block(left, width), accumulate);
  }
}

/// Each block of keys gets a softmax of its own, on any core, and the blocks are then merged.
void attend_last_token(const Attention& problem) {
  constexpr int64_t kKeys = 128;
  const Heads& q = problem.q;
  const Heads& k = problem.k;
  const int64_t group = q.heads / k.heads;
  const int64_t blocks = ceil_div(k.length, kKeys);
  const Tile score_tile(blocks * q.heads, kKeys);
  const Tile value_tile(blocks * q.heads, q.size);
  const Matrix weighted = value_tile.corner(blocks * q.heads, q.size);
  std::vector<Softmax> softmaxes(blocks * q.heads);

#pragma omp parallel for schedule(static)
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t count = std::min(kKeys, k.length - block * kKeys);
    for (int64_t kv_head = 0; kv_head < k.heads; ++kv_head) {
      const int64_t size = q.size;
      const int64_t top = block * q.heads + kv_head * group;
      const Matrix exponentials = score_tile.corner(0, count).row_block(top, group);
      const Matrix queries{q.data + kv_head * group * size, group, size, size};
      dot_rows(exponentials, queries, k.head(0, kv_head).row_block(block * kKeys, count), false);
      for (int64_t i = 0; i < group; ++i)
        softmaxes[top + i] = exponentiate(exponentials.row(i), count, 1 / std::sqrt(float(size)));
      multiply_tiles(weighted.row_block(top, group), exponentials,
                     problem.v.head(0, kv_head).row_block(block * kKeys, count), false);
    }
  }

  for (int64_t head = 0; head < q.heads; ++head) {
    float maximum = -INFINITY;
    for (int64_t row = head; row < weighted.rows; row += q.heads)
      maximum = std::max(maximum, softmaxes[row].maximum);
    const std::span<float> result(problem.output.head(0, head).data, q.size);
    std::ranges::fill(result, 0.0F);
    float total = 0;
    for (int64_t row = head; row < weighted.rows; row += q.heads) {
      const float rescale = softmax_exp(softmaxes[row].maximum - maximum);
      total += rescale * softmaxes[row].total;
      for (int64_t i = 0; i < q.size; ++i) result[i] += rescale * weighted.row(row)[i];
    }
    for (float& value : result) value /= total;
  }
}

}  // namespace endprompt::ops::cpu
