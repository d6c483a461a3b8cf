#include "endprompt/train/optimizer.h"

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

namespace endprompt {
namespace {

/// Weight decay applies to a unit's matrices, and not to the vectors after them.
void update_unit(TrainingState& state, int64_t index, const ops::AdamWStep& step,
                 uint64_t rounding_key) {
  const hf::Unit& unit = state.layout().trained[index];
  const Range owned = state.group().shard_of(unit.size()).owned;
  const ops::AdamWState shards = state.shards_to_update(index);
  for (const bool matrices : {true, false}) {
    const Range range = owned.overlap(matrices ? Range{0, unit.matrix_size()}
                                               : Range{unit.matrix_size(), unit.size()});
    if (range.empty()) continue;
    const auto part = [&](const at::Tensor& x) {
      return x.defined() ? x.narrow(0, range.begin - owned.begin, range.size()) : x;
    };
    ops::AdamWStep own = step;
    own.weight_decay = matrices ? step.weight_decay : 0;
    own.rounding = {rounding_key, range.begin};
    ops::adamw({part(shards.weights), part(shards.gradient), part(shards.first_moment),
                part(shards.second_moment), part(shards.working_copy)},
               own);
  }
}

}  // namespace

StepResult optimizer_step(TrainingState& state, const at::Tensor& loss, const RunSpec& spec,
                          const Progress& progress, double learning_rate) {
  std::vector<at::Tensor> squares;
  squares.reserve(state.units());
  for (int64_t unit = 0; unit < state.units(); ++unit)
    squares.push_back(ops::sum_of_squares(state.gradients().shard(unit)));
  const at::Tensor totals = at::stack({loss, at::stack(squares).sum()});
  state.group().sum(totals);

  // The kernel skips a step whose norm is not finite, and this makes it so if the loss is not.
  const at::Tensor norm = (totals[1].sqrt() + totals[0] * 0).to(at::kFloat);
  const ops::AdamWStep step{progress.updates + 1, learning_rate, spec.optimizer.weight_decay,
                            spec.optimizer.max_grad_norm, norm};
  Random rounding(Purpose::kRounding, {spec.seed(), progress.step, -1});
  for (int64_t unit = 0; unit < state.units(); ++unit)
    update_unit(state, unit, step, rounding.next());
  const auto gradient_norm = norm.item<double>();  // The step's first wait for the device.
  return {totals[0].item<double>(), gradient_norm, std::isfinite(gradient_norm)};
}

}  // namespace endprompt
