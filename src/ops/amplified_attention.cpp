// No fast kernel takes a bias. But a key that counts b times is one that counts once, in ordinary
// causal attention, and b - 1 times more, in a piece that is merged into that.

#include <cmath>
#include <ranges>

#include <ATen/ops/cat.h>

#include "endprompt/base/math.h"
#include "endprompt/ops/attention.h"

namespace endprompt::ops {
namespace {

/// A run of one document's queries, and the earlier keys of the others.
struct Crossing {
  int64_t sample;
  Range queries;
  std::vector<Range> keys;

  at::Tensor part(const at::Tensor& x, Range tokens) const {
    return x.narrow(0, sample, 1).slice(1, tokens.begin, tokens.end);
  }
  at::Tensor gather_keys(const at::Tensor& x) const {
    if (keys.size() == 1) return part(x, keys.front());
    std::vector<at::Tensor> parts;
    parts.reserve(keys.size());
    for (const Range run : keys) parts.push_back(part(x, run));
    return at::cat(parts, 1);
  }
  void add_to_keys(const at::Tensor& total, const at::Tensor& gathered) const {
    for (int64_t at = 0; const Range run : keys) {
      part(total, run).add_(gathered.narrow(1, at, run.size()));
      at += run.size();
    }
  }
  AttentionOutput rows_of(const AttentionOutput& whole) const {
    return {part(whole.output, queries), part(whole.log_sum_exp.mT(), queries).mT()};
  }
};

std::vector<Crossing> crossings_of(std::span<const int64_t> documents, int64_t length) {
  std::vector<Crossing> crossings;
  for (const auto [sample, own] : std::views::enumerate(documents | std::views::chunk(length))) {
    std::vector<Range> runs;
    for (const auto run : own | std::views::chunk_by(std::equal_to())) {
      const int64_t begin = run.begin() - own.begin();
      Crossing crossing{sample, {begin, begin + std::ssize(run)}};
      for (const Range earlier : runs) {
        const Range keys = earlier.overlap({1, length});
        if (own[earlier.begin] != run.front() && !keys.empty()) crossing.keys.push_back(keys);
      }
      runs.push_back(crossing.queries);
      if (!crossing.keys.empty()) crossings.push_back(std::move(crossing));
    }
  }
  return crossings;
}

}  // namespace

Attended amplified_attention(const Qkv& inputs, std::span<const int64_t> documents, double factor) {
  TORCH_CHECK(factor > 1 && std::ssize(documents) == inputs.q.size(0) * inputs.q.size(1));
  const double bias = std::log(factor - 1);
  const std::vector<Crossing> crossings = crossings_of(documents, inputs.q.size(1));
  Attended result = attention(inputs);
  std::vector<decltype(Attended::backward)> backwards;
  for (const Crossing& crossing : crossings) {
    Attended piece =
        any_length_attention({crossing.part(inputs.q, crossing.queries),
                              crossing.gather_keys(inputs.k), crossing.gather_keys(inputs.v)},
                             Mask::kNone);
    const AttentionOutput rows = crossing.rows_of(result);
    const AttentionOutput merged = merge(rows, {piece.output, piece.log_sum_exp.add(bias)});
    rows.output.copy_(merged.output);
    rows.log_sum_exp.copy_(merged.log_sum_exp);
    backwards.push_back(std::move(piece.backward));
  }
  result.backward = [=, causal = std::move(result.backward)](const at::Tensor& gradient,
                                                             const AttentionOutput& whole) {
    Qkv total = causal(gradient, whole);
    for (const auto [crossing, backward] : std::views::zip(crossings, backwards)) {
      const AttentionOutput rows = crossing.rows_of(whole);
      const Qkv own = backward(crossing.part(gradient, crossing.queries),
                               {rows.output, rows.log_sum_exp.sub(bias)});
      crossing.part(total.q, crossing.queries).add_(own.q);
      crossing.add_to_keys(total.k, own.k);
      crossing.add_to_keys(total.v, own.v);
    }
    return total;
  };
  return result;
}

}  // namespace endprompt::ops
