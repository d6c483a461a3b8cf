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

HeadLoss head_loss(const Tensor& hidden, const Tensor& head, const Loss& loss,
                   const Tensor& head_gradient, int64_t chunk_rows) {
  const int64_t tokens = hidden.size(0);
  const int64_t chunks = ceil_div(tokens, chunk_rows);
  const Tensor losses = empty({tokens}, hidden.options().dtype(at::kFloat));
  const Tensor buffer = empty({ceil_div(tokens, chunks), head.size(0)}, hidden.options());
  Tensor hidden_gradient = empty(hidden.sizes(), hidden.options());
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Range rows = Range{0, tokens}.piece(chunk, chunks);
    const auto part = [&](const Tensor& whole) { return whole.slice(0, rows.begin, rows.end); };
    const Tensor logits = buffer.slice(0, 0, rows.size());
    matmul_into(logits, part(hidden), head.t());
    loss(rows, logits, part(losses));
    matmul_into(part(hidden_gradient), logits, head);
    if (head_gradient.defined()) matmul_add(head_gradient, logits.t(), part(hidden));
  }
  return {losses.sum(at::kDouble), hidden_gradient};
}

}  // namespace endprompt::ops
