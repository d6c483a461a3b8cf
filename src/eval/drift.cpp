#include "endprompt/eval/drift.h"

#include <ranges>

#include "endprompt/plan/inference_memory.h"

namespace endprompt::eval {

Drift::Drift(const infer::Engine& base, std::span<const Tokens> texts) {
  for (const Tokens& text : texts) {
    const int64_t length = std::ssize(text);
    Sample sample{
        text, {std::from_range, std::views::iota(int64_t{0}, length)}, std::vector(length, 1.0)};
    sample.loss_weights.front() = 0;
    const Batch batch = collate({&sample, 1}, {length}, double((length - 1) * std::ssize(texts)));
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
