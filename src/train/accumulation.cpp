#include "endprompt/train/accumulation.h"

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include "endprompt/ops/buffers.h"

namespace endprompt {

GradientAccumulator::GradientAccumulator(const RunSpec& spec, const MemoryPlan& plan,
                                         MakeLoss make_loss, TrainingState& state)
    : seed_(spec.seed()),
      plan_(plan),
      shape_{spec.data.sequence_length, spec.data.positions.attention_groups},
      make_loss_(std::move(make_loss)),
      state_(state),
      group_(state.group()),
      decoder_(spec.extended, group_.device()),
      amax_(plan.precision == Precision::kFp8 ? spec.extended.blocks : 0) {}

template <typename Run>
at::Tensor GradientAccumulator::over_micro_batches(std::span<const Sample> batch, BatchShape shape,
                                                   Run run) {
  const distributed::Job& job = group_.job();
  const Range share = Range{0, std::ssize(batch)}.piece(job.rank(), job.size());
  const int64_t passes = ceil_div(ceil_div(std::ssize(batch), job.size()), plan_.micro_batch_size);
  const double step_weight = total_weight(batch);
  for (BlockAmax& block : amax_) block.forget_weights();
  const BackpropOptions options{plan_.recompute, plan_.head_chunk_rows, amax_};
  at::Tensor loss = ops::zeros({}, at::TensorOptions(at::kDouble).device(group_.device()));
  for (int64_t pass = 0; pass < passes; ++pass) {
    // A rank with nothing left must still join the collectives, so it runs a sample at no weight.
    const Range mine = share.piece(pass, passes);
    loss += run(mine.empty() ? collate(batch.first(1), shape, INFINITY)
                             : collate(batch.subspan(mine.begin, mine.size()), shape, step_weight),
                options, pass, pass == passes - 1);
  }
  return loss;
}

at::Tensor GradientAccumulator::accumulate(std::span<const Sample> batch, int64_t step,
                                           BatchShape shape) {
  return over_micro_batches(
      batch, shape,
      [&](const Batch& inputs, const BackpropOptions& options, int64_t pass, bool last) {
        state_.gradients().begin_pass(plan_.reduce_every == ReduceEvery::kMicroBatch || last,
                                      Random(Purpose::kRounding, {seed_, step, pass}));
        return backpropagate(decoder_, state_, state_, inputs, make_loss_(inputs, group_.device()),
                             options);
      });
}

double GradientAccumulator::loss_on(std::span<const Sample> samples) {
  const auto forward = [&](const Batch& inputs, const BackpropOptions& options, int64_t /*pass*/,
                           bool /*last*/) {
    const ops::Loss loss = make_loss_(inputs, group_.device());
    return loss_of(head_input(decoder_, state_, inputs, options), loss, options.head_chunk_rows);
  };
  const at::Tensor loss = over_micro_batches(samples, shape_, forward).view({1});
  group_.sum(loss);
  return loss.item<double>();
}

void GradientAccumulator::check_overlap(const Sample& sample) {
  // A second gradient may not fit, so the two are compared by the norms of many slices.
  constexpr int64_t kSlices = 16;
  // GPU attention and embedding gradients add in any order, and bf16 amplifies that a little.
  constexpr double kTolerance = 0.02;
  const std::vector<Sample> batch(group_.job().size(), sample);
  BatchShape shape = shape_;
  // The CPU has no streams to race, so a token effort will do.
  if (group_.device().is_cpu()) shape.length = std::min<int64_t>(shape.length, 16);
  const auto slice_norms = [&](bool overlap) {
    group_.set_overlap(overlap);
    for (int64_t unit = 0; unit < state_.units(); ++unit) state_.forget_gathered(unit);
    accumulate(batch, /*step=*/0, shape);
    std::vector<at::Tensor> squares;
    for (int64_t unit = 0; unit < state_.units(); ++unit) {
      for (const at::Tensor& slice : state_.gradients().shard(unit).tensor_split(kSlices))
        squares.push_back(ops::sum_of_squares(slice));
      state_.gradients().shard(unit).zero_();
    }
    return at::stack(squares).sqrt().view({state_.units(), kSlices});
  };
  // Overlapped first, while the other ranks' weights have yet to arrive.
  const at::Tensor overlapped = slice_norms(true);
  const at::Tensor serial = slice_norms(false);
  group_.set_overlap(true);
  const at::Tensor agree =
      (overlapped - serial).abs() <= kTolerance * serial.amax(1, /*keepdim=*/true);
  if (serial.isfinite().all().item<bool>() && !agree.all().item<bool>()) {
    throw std::runtime_error(
        "overlapped and serial communication give different gradients; set train.overlap to false");
  }
}

}  // namespace endprompt
