#include "endprompt/ops/head_loss.h"

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/fused.h"
#include "endprompt/ops/matmul.h"

namespace endprompt::ops {

Loss weighted_cross_entropy(const Tensor& targets, const Tensor& weights) {
  return [=](Range rows, const Tensor& logits, const Tensor& losses) {
    cross_entropy(logits, targets.slice(0, rows.begin, rows.end),
                  weights.slice(0, rows.begin, rows.end), losses);
  };
}

Loss weighted_kl_divergence(const Tensor& teacher_hidden, const Tensor& teacher_head,
                            const Tensor& weights) {
  return [=](Range rows, const Tensor& logits, const Tensor& losses) {
    kl_divergence(logits, ops::linear(teacher_hidden.slice(0, rows.begin, rows.end), teacher_head),
                  weights.slice(0, rows.begin, rows.end), losses);
  };
}

HeadLoss head_loss(const Tensor& hidden, const Tensor& head, const Loss& loss,
                   const Tensor& head_gradient, int64_t chunk_rows) {
  const Tensor hidden_gradient = empty(hidden.sizes(), hidden.options());
  const auto and_backward = [&](Range rows, const Tensor& logits, const Tensor& losses) {
    const auto part = [&](const Tensor& whole) { return whole.slice(0, rows.begin, rows.end); };
    loss(rows, logits, losses);
    matmul_into(part(hidden_gradient), logits, head);
    if (head_gradient.defined()) matmul_add(head_gradient, logits.t(), part(hidden));
  };
  return {head_loss_alone(hidden, head, and_backward, chunk_rows), hidden_gradient};
}

Tensor head_loss_alone(const Tensor& hidden, const Tensor& head, const Loss& loss,
                       int64_t chunk_rows) {
  const int64_t tokens = hidden.size(0);
  const int64_t chunks = ceil_div(tokens, chunk_rows);
  const Tensor losses = empty({tokens}, hidden.options().dtype(at::kFloat));
  const Tensor buffer = empty({ceil_div(tokens, chunks), head.size(0)}, hidden.options());
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Range rows = Range{0, tokens}.piece(chunk, chunks);
    const Tensor logits = buffer.slice(0, 0, rows.size());
    matmul_into(logits, hidden.slice(0, rows.begin, rows.end), head.t());
    loss(rows, logits, losses.slice(0, rows.begin, rows.end));
  }
  return losses.sum(at::kDouble);
}

}  // namespace endprompt::ops
