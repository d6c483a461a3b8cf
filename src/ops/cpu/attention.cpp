// Scores are held transposed, a key to a row and a query to a column. The softmax then runs down
// the columns in SIMD lanes, with no horizontal sums, and keys and values are multiplied where they
// lie. The queries of all heads that share a KV head are columns of one matrix, token by token.

#include "ops/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include <omp.h>

#include "endprompt/base/math.h"
#include "endprompt/base/parallel.h"
#include "ops/cpu/simd.h"
#include "ops/kernels/lanes.h"

namespace endprompt::ops::cpu {
namespace {

constexpr int64_t kQueries = 64;
constexpr int64_t kKeys = 128;
using PerQuery = std::array<float, kQueries>;

/// Up to kQueries queries of one sample and KV head.
class QueryBlock {
 public:
  static int64_t count_per_head(const Attention& problem) {
    return ceil_div(problem.q.length * problem.q.heads / problem.k.heads, kQueries);
  }

  /// `pair` counts (sample, KV head) pairs.
  QueryBlock(const Attention& problem, int64_t pair, int64_t index)
      : sample(pair / problem.k.heads),
        kv_head(pair % problem.k.heads),
        group_(problem.q.heads / problem.k.heads),
        first_(index * kQueries),
        cached_(problem.k.length - (problem.causal ? problem.q.length : 0)),
        size_(std::min(kQueries, problem.q.length * group_ - first_)),
        queries_(problem.q.length),
        log_sums_(problem.log_sums + pair * queries_ * group_) {
    // Rounding up limits the number of shapes that kernels are generated for.
    visible_keys_ = std::min(round_up(cached_ + token(size_ - 1) + 1, 16), problem.k.length);
  }

  int64_t size() const { return size_; }
  int64_t visible_keys() const { return visible_keys_; }
  float& log_sum(int64_t i) const { return log_sums_[(first_ + i) % group_ * queries_ + token(i)]; }

  /// Query i's vector in a tensor that is shaped like the queries.
  float* vector(const Heads& x, int64_t i) const {
    return x.head(sample, kv_head * group_ + (first_ + i) % group_).row(token(i));
  }

  /// [kQueries, head size], times `scale`. Unused rows are zero, so every block has one shape.
  Matrix gather(const Heads& x, float scale, const Tile& tile) const {
    const Matrix rows = tile.corner(kQueries, x.size);
    for (int64_t i = 0; i < size_; ++i) scale_into(vector(x, i), scale, x.size, rows.row(i));
    std::fill(rows.row(size_), rows.row(kQueries), 0.0F);
    return rows;
  }

  /// Writes column i of `columns`, times `scales[i]`, to query i's vector.
  void scatter(const Matrix& columns, const PerQuery& scales, const Tile& tile,
               const Heads& x) const {
    const Matrix rows = tile.hold(columns.transposed());
    for (int64_t i = 0; i < size_; ++i) scale_into(rows.row(i), scales[i], x.size, vector(x, i));
  }

  /// Scores the keys from `first_key` on, and hides each from the queries that come before it.
  Matrix score(const Matrix& keys, int64_t first_key, const Matrix& queries,
               const Tile& tile) const {
    const Matrix scores = tile.corner(keys.rows, kQueries);
    multiply_tiles(scores, keys, queries, /*accumulate=*/false);
    for (int64_t j = std::max<int64_t>(0, cached_ + token(0) - first_key); j < keys.rows; ++j) {
      const int64_t earlier =
          std::clamp<int64_t>((first_key + j - cached_) * group_ - first_, 0, kQueries);
      std::fill_n(scores.row(j), earlier, -INFINITY);
    }
    return scores;
  }

  const int64_t sample;
  const int64_t kv_head;

 private:
  static void scale_into(const float* from, float scale, int64_t count, float* to) {
    std::transform(from, from + count, to, [=](float x) { return x * scale; });
  }
  int64_t token(int64_t i) const { return (first_ + i) / group_; }

  int64_t group_;
  int64_t first_;
  int64_t cached_;  // Keys that come before the first query, which without a mask is all.
  int64_t size_;
  int64_t queries_;
  float* log_sums_;
  int64_t visible_keys_;
};

/// Every head of `x`, transposed in blocks of kKeys tokens.
class TransposedHeads {
 public:
  explicit TransposedHeads(const Heads& x)
      : size_(x.size),
        blocks_(ceil_div(x.length, kKeys)),
        tile_(x.samples * x.heads * blocks_ * size_, kKeys) {
    parallel_tasks(x.samples * x.heads, [&](int64_t pair) {
      const Matrix head = x.head(pair / x.heads, pair % x.heads);
      for (int64_t first = 0; first < x.length; first += kKeys) {
        const int64_t count = std::min(kKeys, x.length - first);
        copy(head.row_block(first, count).transposed(), block(pair, first, count));
      }
    });
  }

  /// [head size, count]
  Matrix block(int64_t pair, int64_t first, int64_t count) const {
    return tile_.corner(0, 0).block((pair * blocks_ + first / kKeys) * size_, 0, size_, count);
  }

 private:
  int64_t size_;
  int64_t blocks_;
  Tile tile_;
};

float scale_of(const Attention& problem) { return 1 / std::sqrt(float(problem.q.size)); }

/// One step of the online softmax: turns scores into exponentials, relative to the highest so far,
/// and rescales the totals and weighted values to that.
ENDPROMPT_SIMD_CLONES void absorb(Matrix scores, PerQuery& maxima, PerQuery& totals,
                                  Matrix values) {
  PerQuery highest = maxima;
  for (int64_t j = 0; j < scores.rows; ++j) {
    const float* row = scores.row(j);
#pragma omp simd
    for (int i = 0; i < kQueries; ++i) highest[i] = highest[i] > row[i] ? highest[i] : row[i];
  }
  PerQuery rescale{};
  PerQuery sums{};
#pragma omp simd
  for (int i = 0; i < kQueries; ++i) {
    rescale[i] = softmax_exp(maxima[i] - highest[i]);
    sums[i] = totals[i] * rescale[i];
  }
  for (int64_t j = 0; j < scores.rows; ++j) {
    float* row = scores.row(j);
#pragma omp simd
    for (int i = 0; i < kQueries; ++i) sums[i] += row[i] = softmax_exp(row[i] - highest[i]);
  }
  for (int64_t j = 0; j < values.rows; ++j) {
    float* row = values.row(j);
#pragma omp simd
    for (int i = 0; i < kQueries; ++i) row[i] *= rescale[i];
  }
  maxima = highest;
  totals = sums;
}

/// Turns scores into probabilities, and the probabilities' gradient into the scores'.
ENDPROMPT_SIMD_CLONES void softmax_backward(Matrix scores, Matrix gradient, PerQuery log_sums,
                                            PerQuery means) {
  for (int64_t j = 0; j < scores.rows; ++j) {
    float* p = scores.row(j);
    float* g = gradient.row(j);
#pragma omp simd
    for (int i = 0; i < kQueries; ++i) {
      p[i] = softmax_exp(p[i] - log_sums[i]);
      g[i] = p[i] * (g[i] - means[i]);
    }
  }
}

void forward_block(const Attention& problem, const TransposedHeads& values, int64_t pair,
                   const QueryBlock& block) {
  const int64_t size = problem.q.size;
  const Tile rows(kQueries, size);
  const Tile query_tile(size, kQueries);
  const Tile sum_tile(size, kQueries);
  const Tile score_tile(kKeys, kQueries);
  const Matrix keys = problem.k.head(block.sample, block.kv_head);
  const Matrix queries =
      query_tile.hold(block.gather(problem.q, scale_of(problem), rows).transposed());
  const Matrix weighted = sum_tile.corner(size, kQueries);
  std::fill_n(weighted.data, size * kQueries, 0.0F);
  PerQuery maxima{};
  PerQuery totals{};
  maxima.fill(-INFINITY);

  for (int64_t first = 0; first < block.visible_keys(); first += kKeys) {
    const int64_t count = std::min(kKeys, block.visible_keys() - first);
    const Matrix scores = block.score(keys.row_block(first, count), first, queries, score_tile);
    absorb(scores, maxima, totals, weighted);
    multiply_tiles(weighted, values.block(pair, first, count), scores, /*accumulate=*/true);
  }
  for (int64_t i = 0; i < block.size(); ++i) {
    block.log_sum(i) = maxima[i] + std::log(totals[i]);
    totals[i] = 1 / totals[i];
  }
  block.scatter(weighted, totals, rows, problem.output);
}

/// Writes the block's query gradients, and adds to its KV head's `key_sums` and `value_sums`.
void backward_block(const Attention& problem, const AttentionGradients& gradients,
                    const TransposedHeads& transposed_keys, int64_t pair, const QueryBlock& block,
                    const Matrix& key_sums, const Matrix& value_sums) {
  const int64_t size = problem.q.size;
  const std::array<Tile, 2> by_row{Tile(kQueries, size), Tile(kQueries, size)};
  const std::array<Tile, 3> by_column{Tile(size, kQueries), Tile(size, kQueries),
                                      Tile(size, kQueries)};
  const std::array<Tile, 2> by_key{Tile(kKeys, kQueries), Tile(kKeys, kQueries)};
  const Matrix keys = problem.k.head(block.sample, block.kv_head);
  const Matrix values = problem.v.head(block.sample, block.kv_head);
  const Matrix queries = block.gather(problem.q, scale_of(problem), by_row[0]);
  const Matrix incoming = block.gather(gradients.output, 1, by_row[1]);
  const Matrix query_columns = by_column[0].hold(queries.transposed());
  const Matrix incoming_columns = by_column[1].hold(incoming.transposed());
  const Matrix outgoing = by_column[2].corner(size, kQueries);
  PerQuery log_sums{};
  PerQuery means{};
  for (int64_t i = 0; i < block.size(); ++i) {
    const float* output = block.vector(problem.output, i);
    log_sums[i] = block.log_sum(i);
    means[i] = std::transform_reduce(output, output + size, incoming.row(i), 0.0F);
  }

  for (int64_t first = 0; first < block.visible_keys(); first += kKeys) {
    const int64_t count = std::min(kKeys, block.visible_keys() - first);
    const Matrix scores =
        block.score(keys.row_block(first, count), first, query_columns, by_key[0]);
    const Matrix score_gradient = by_key[1].corner(count, kQueries);
    multiply_tiles(score_gradient, values.row_block(first, count), incoming_columns, false);
    softmax_backward(scores, score_gradient, log_sums, means);
    multiply_tiles(value_sums.row_block(first, count), scores, incoming, true);
    multiply_tiles(key_sums.row_block(first, count), score_gradient, queries, true);
    multiply_tiles(outgoing, transposed_keys.block(pair, first, count), score_gradient, first > 0);
  }
  PerQuery scales{};
  scales.fill(scale_of(problem));
  block.scatter(outgoing, scales, by_row[0], gradients.q);
}

}  // namespace

void attention_forward(const Attention& problem) {
  const TransposedHeads values(problem.v);
  const int64_t blocks = QueryBlock::count_per_head(problem);
  parallel_tasks(problem.k.samples * problem.k.heads * blocks, [&](int64_t task) {
    const int64_t pair = task / blocks;  // Late blocks see the most keys, so they go first.
    forward_block(problem, values, pair, QueryBlock(problem, pair, blocks - 1 - task % blocks));
  });
}

void attention_backward(const Attention& problem, const AttentionGradients& gradients) {
  const Heads& k = problem.k;
  const TransposedHeads keys(k);
  const int64_t pairs = k.samples * k.heads;
  const int64_t blocks = QueryBlock::count_per_head(problem);
  // A KV head's blocks are dealt to enough splits to occupy every thread. Each split has its own
  // sums, so there are no atomics and the result does not depend on timing.
  const int64_t threads = omp_get_max_threads();
  const int64_t splits = std::min(blocks, threads / std::gcd(threads, pairs));
  const Tile partials(2 * pairs * splits * k.length, k.size);
  const auto sums = [&](int64_t task, int64_t kind) {
    return partials.corner(0, k.size).row_block((2 * task + kind) * k.length, k.length);
  };
  parallel_tasks(pairs * splits, [&](int64_t task) {
    std::fill_n(sums(task, 0).data, 2 * k.length * k.size, 0.0F);
    for (int64_t index = task % splits; index < blocks; index += splits) {
      backward_block(problem, gradients, keys, task / splits,
                     QueryBlock(problem, task / splits, index), sums(task, 0), sums(task, 1));
    }
  });
  parallel_tasks(2 * pairs, [&](int64_t task) {
    const int64_t pair = task / 2;
    const Matrix total = sums(pair * splits, task % 2);
    for (int64_t split = 1; split < splits; ++split) {
      const float* more = sums(pair * splits + split, task % 2).data;
      std::transform(more, more + k.length * k.size, total.data, total.data, std::plus<>());
    }
    copy(total, (task % 2 == 0 ? gradients.k : gradients.v).head(pair / k.heads, pair % k.heads));
  });
}

}  // namespace endprompt::ops::cpu
