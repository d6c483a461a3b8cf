#include "endprompt/eval/drift.h"

#include <ranges>

#include "endprompt/plan/inference_memory.h"

namespace endprompt::eval {

namespace {

std::vector<Sample> fully_weighted(std::span<const Tokens> texts) {
  std::vector<Sample> samples;
  for (const Tokens& text : texts) {
    samples.push_back({text,
                       {std::from_range, std::views::iota(int64_t{0}, std::ssize(text))},
                       std::vector(text.size(), 1.0)});
    samples.back().loss_weights.front() = 0;
  }
  return samples;
}

}  // namespace

Drift::Drift(const infer::Engine& base, std::span<const Tokens> texts)
    : Drift(base, fully_weighted(texts)) {}

Drift::Drift(const infer::Engine& base, std::span<const Sample> samples) {
  const double weight = total_weight(samples);
  for (const Sample& sample : samples) {
    const Batch batch = collate({&sample, 1}, {std::ssize(sample.input_ids)}, weight);
    texts_.emplace_back(batch, distillation_loss({base.decoder(), base.parameters()}, batch));
  }
}

double Drift::of(const infer::Engine& model) const {
  double total = 0;
  for (const auto& [batch, loss] : texts_) {
    total += loss_of(head_input(model.decoder(), model.parameters(), batch), loss, kScoredLogitRows)
                 .item<double>();
  }
  return total;
}

}  // namespace endprompt::eval
