#include "endprompt/train/initial_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <spdlog/spdlog.h>

#include "endprompt/base/text.h"
#include "endprompt/hf/lora.h"
#include "endprompt/hf/query_gain.h"
#include "endprompt/hf/random_weights.h"

namespace endprompt {
namespace {

/// A model's weights, with the mean trained embedding row for each untrained one of the end
/// prompts. A row counts as untrained under a thousandth of the median norm.
class MeanForUntrainedRows : public hf::TensorSource {
 public:
  MeanForUntrainedRows(const hf::TensorSource& base, const hf::Architecture& model,
                       std::span<const Tokens> end_prompts);

  const std::set<TokenId>& replaced() const { return replaced_; }
  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  const hf::TensorSource& base_;
  std::set<TokenId> replaced_;
  std::vector<float> mean_;
};

MeanForUntrainedRows::MeanForUntrainedRows(const hf::TensorSource& base,
                                           const hf::Architecture& model,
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
    std::ranges::copy_if(prompt, std::inserter(replaced_, replaced_.end()), untrained);
  }
  if (replaced_.empty()) return;

  std::vector<double> sum(width);
  double trained = 0;
  each_row([&](int64_t token, std::span<const float> row) {
    if (untrained(token)) return;
    std::ranges::transform(sum, row, sum.begin(), std::plus<>());
    ++trained;
  });
  for (const double total : sum) mean_.push_back(static_cast<float>(total / trained));
}

void MeanForUntrainedRows::read(const std::string& name, int64_t first,
                                std::span<float> out) const {
  base_.read(name, first, out);
  if (name != hf::kEmbeddingName) return;
  for (const TokenId token : replaced_) {
    const Range row{token * std::ssize(mean_), (token + 1) * std::ssize(mean_)};
    const Range part = row.overlap({first, first + std::ssize(out)});
    for (int64_t i = part.begin; i < part.end; ++i) out[i - first] = mean_[i - row.begin];
  }
}

}  // namespace

std::unique_ptr<hf::TensorSource> base_weights(const RunSpec& spec, const StoredModel& model) {
  if (!spec.from_scratch) return model.weights();
  return std::make_unique<hf::RandomWeights>(spec.seed(), spec.base.initializer_range);
}

void load_initial_weights(TrainingState& state, const RunSpec& spec, const hf::TensorSource& base,
                          std::span<const Tokens> end_prompts) {
  const hf::WithQueryGain sharpened(base, spec.base, spec.stretch.bands.gain);
  const MeanForUntrainedRows weights(sharpened, spec.extended, end_prompts);
  if (!weights.replaced().empty()) {
    spdlog::info("end-prompt tokens with untrained embeddings start from the mean embedding: {}",
                 join(weights.replaced(), ", "));
  }
  state.load(StatePart::kWeights, hf::FreshAdapters(weights, state.layout().trained, spec.seed()));
  state.load(StatePart::kFrozen, weights);
}

}  // namespace endprompt
