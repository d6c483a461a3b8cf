#include "endprompt/train/revived_embedding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "endprompt/hf/layout.h"

namespace endprompt {

RevivedEmbedding::RevivedEmbedding(const hf::TensorSource& base, const hf::Architecture& model,
                                   std::span<const Tokens> end_prompts)
    : base_(base) {
  const int64_t width = model.hidden_size;
  const auto each_row = [&](auto visit) {
    const auto split = [&](int64_t first, std::span<const float> rows) {
      for (int64_t at = 0; at < std::ssize(rows); at += width)
        visit((first + at) / width, rows.subspan(at, width));
    };
    base.stream(hf::kEmbeddingName, {0, model.vocab_size * width}, split, width);
  };

  std::vector<float> norms(model.vocab_size);
  each_row([&](int64_t token, std::span<const float> row) {
    const float norm = std::sqrt(std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0F));
    norms[token] = std::isfinite(norm) ? norm : 0;
  });
  std::vector<float> ranked = norms;
  const auto median = ranked.begin() + std::ssize(ranked) / 2;
  std::ranges::nth_element(ranked, median);
  const auto untrained = [&](int64_t token) { return norms[token] < *median / 1000; };
  for (const Tokens& prompt : end_prompts) {
    std::ranges::copy_if(prompt, std::inserter(revived_, revived_.end()), untrained);
  }
  if (revived_.empty()) return;

  std::vector<double> sum(width);
  double trained = 0;
  each_row([&](int64_t token, std::span<const float> row) {
    if (untrained(token)) return;
    std::ranges::transform(sum, row, sum.begin(), std::plus<>());
    ++trained;
  });
  for (const double total : sum) mean_.push_back(static_cast<float>(total / trained));
}

void RevivedEmbedding::read(const std::string& name, int64_t first, std::span<float> out) const {
  base_.read(name, first, out);
  if (name != hf::kEmbeddingName) return;
  for (const TokenId token : revived_) {
    const Range row{token * std::ssize(mean_), (token + 1) * std::ssize(mean_)};
    const Range part = row.overlap({first, first + std::ssize(out)});
    for (int64_t i = part.begin; i < part.end; ++i) out[i - first] = mean_[i - row.begin];
  }
}

}  // namespace endprompt
