#include "endprompt/infer/sampling.h"

#include <ATen/ops/stack.h>

#include "endprompt/ops/buffers.h"

namespace endprompt::infer {
namespace {

/// Each row's tokens, the likeliest first. Probabilities are in the order of their bits, and on the
/// CPU one row of integers gets a radix sort, which is ten times as fast as sorting floats.
at::Tensor ranking(const at::Tensor& chances) {
  std::vector<at::Tensor> rows = chances.view(at::kInt).neg().unbind();
  for (at::Tensor& row : rows) row = row.argsort(/*stable=*/true, /*dim=*/0);
  return at::stack(rows);
}

}  // namespace

at::Tensor sample(const at::Tensor& logits, Sampling sampling, const std::vector<float>& draws) {
  const at::Tensor wide = logits.to(at::kFloat);
  at::Tensor chances = wide.sub(wide.amax(1, /*keepdim=*/true))
                           .div(std::max(sampling.temperature, 1e-30))
                           .softmax(1);
  at::Tensor order;
  if (sampling.top_p < 1) {
    order = ranking(chances);
    chances = chances.gather(1, order);
    chances = chances.masked_fill(chances.cumsum(1).sub(chances).ge(sampling.top_p), 0);
  }
  const at::Tensor below = chances.cumsum(1);
  const at::Tensor wanted =
      ops::upload(draws, logits.device()).unsqueeze(1).mul(below.slice(1, -1));
  const at::Tensor places = below.lt(wanted).sum(1, /*keepdim=*/true);
  return (order.defined() ? order.gather(1, places) : places).squeeze(1);
}

}  // namespace endprompt::infer
