#include "endprompt/train/learner.h"

#include <cmath>
#include <map>

#include <ATen/TensorOperators.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/stack.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/device.h"

namespace endprompt {

/// One part of this rank's state, as named pieces of tensors.
class Learner::View : public hf::TensorSource {
 public:
  View(const Learner& learner, StatePart part) {
    for (int64_t index = 0; index < std::ssize(learner.layout(part)); ++index) {
      const hf::Unit& unit = learner.layout(part)[index];
      const Range owned = learner.group_.shard_of(unit.size()).owned;
      for (const hf::Slot& slot : unit.slots) {
        const Range held = slot.range.overlap(owned);
        if (held.empty()) continue;
        pieces.push_back({slot.name, {held.begin - slot.range.begin, held.end - slot.range.begin}});
        homes_[slot.name] = {learner.shard(part, index), slot.range.begin - owned.begin};
      }
    }
  }

  void read(const std::string& name, int64_t first, std::span<float> out) const override {
    const auto& [shard, start] = homes_.at(name);
    at::from_blob(out.data(), {std::ssize(out)})
        .copy_(shard.narrow(0, start + first, std::ssize(out)));
  }

  std::vector<TensorPiece> pieces;

 private:
  std::map<std::string, std::pair<at::Tensor, int64_t>> homes_;
};

Learner::Learner(const hf::Architecture& model, const Config& config, const Planner& planner,
                 distributed::Group& group)
    : seed_(config.seed),
      train_(config.train),
      plan_(MemoryPlan::of(config.train)),
      shape_{config.data.sequence_length.value(), config.context.attention_groups},
      backprop_{plan_.recompute, planner.head_chunk_rows(plan_),
                plan_.precision == Precision::kFp8},
      group_(group),
      decoder_(model, group.device()),
      layout_(hf::trained_layout(decoder_.layout(), config.lora.rank)),
      frozen_layout_(hf::frozen_layout(decoder_.layout(), config.lora.rank)),
      weights_(layout_, group, ops::dtype_of(plan_.state), ops::dtype_of(plan_.precision),
               /*resident=*/plan_.sharding == Sharding::kGradients),
      frozen_(frozen_layout_, group, ops::dtype_of(plan_.precision), ops::dtype_of(plan_.precision),
              /*resident=*/plan_.sharding == Sharding::kGradients),
      gradients_(layout_, group, ops::dtype_of(plan_.state)) {
  if (config.lora.rank > 0) adapted_.emplace(decoder_.layout(), config.lora, frozen_, weights_);
  group.set_overlap(train_.overlap);
  for (int64_t unit = 0; unit < units(); ++unit) {
    const at::Tensor& master = weights_.master(unit);
    first_moments_.push_back(ops::zeros(master.sizes(), master.options()));
    second_moments_.push_back(ops::zeros(master.sizes(), master.options()));
  }
}

std::vector<StatePart> Learner::parts() const {
  std::vector parts{StatePart::kWeights, StatePart::kFirstMoment, StatePart::kSecondMoment};
  if (adapted_) parts.push_back(StatePart::kFrozen);
  return parts;
}

const at::Tensor& Learner::shard(StatePart part, int64_t unit) const {
  if (part == StatePart::kFrozen) return frozen_.master(unit);
  if (part == StatePart::kWeights) return weights_.master(unit);
  return (part == StatePart::kFirstMoment ? first_moments_ : second_moments_)[unit];
}

void Learner::load(StatePart part, const hf::TensorSource& source) {
  for (int64_t index = 0; index < std::ssize(layout(part)); ++index) {
    const hf::Unit& unit = layout(part)[index];
    load_unit(source, unit, group_.shard_of(unit.size()).owned, shard(part, index));
    group_.job().progress();
    if (part != StatePart::kWeights) continue;
    if (const at::Tensor& copy = weights_.working_copy(index); copy.defined())
      copy.copy_(weights_.master(index));
    weights_.mark_changed(index);
  }
}

Checksums Learner::save(StatePart part, const fs::path& folder) const {
  const View view(*this, part);
  return write_state_file(
      folder, part, group_.job().rank(), view.pieces, view,
      shard(part, 0).scalar_type() == at::kFloat ? hf::Dtype::kFp32 : hf::Dtype::kBf16);
}

template <typename Run>
at::Tensor Learner::over_micro_batches(std::span<const Sample> batch, BatchShape shape, Run run) {
  const distributed::Job& job = group_.job();
  const Range share = Range{0, std::ssize(batch)}.piece(job.rank(), job.size());
  const int64_t passes = ceil_div(ceil_div(std::ssize(batch), job.size()), plan_.micro_batch_size);
  const double step_weight = total_weight(batch);
  at::Tensor loss = ops::zeros({}, at::TensorOptions(at::kDouble).device(group_.device()));
  for (int64_t pass = 0; pass < passes; ++pass) {
    // A rank with nothing left must still join the collectives, so it runs a sample at no weight.
    const Range mine = share.piece(pass, passes);
    loss += run(mine.empty() ? collate(batch.first(1), shape, INFINITY)
                             : collate(batch.subspan(mine.begin, mine.size()), shape, step_weight),
                pass, pass == passes - 1);
  }
  return loss;
}

at::Tensor Learner::accumulate_gradient(std::span<const Sample> batch, BatchShape shape,
                                        int64_t step) {
  return over_micro_batches(batch, shape, [&](const Batch& inputs, int64_t pass, bool last) {
    gradients_.begin_pass(plan_.reduce_every == ReduceEvery::kMicroBatch || last,
                          Random(Purpose::kRounding, {seed_, step, pass}));
    return backpropagate(decoder_, parameters(), gradients_, inputs, backprop_);
  });
}

double Learner::loss_on(std::span<const Sample> samples) {
  const at::Tensor loss =
      over_micro_batches(samples, shape_,
                         [&](const Batch& inputs, int64_t /*pass*/, bool /*last*/) {
                           return loss_of(decoder_, parameters(), inputs, backprop_);
                         })
          .view({1});
  group_.sum(loss);
  return loss.item<double>();
}

StepResult Learner::step(std::span<const Sample> batch, const Progress& progress,
                         double learning_rate) {
  const at::Tensor loss = accumulate_gradient(batch, shape_, progress.step);
  std::vector<at::Tensor> squares;
  squares.reserve(units());
  for (int64_t unit = 0; unit < units(); ++unit)
    squares.push_back(ops::sum_of_squares(gradients_.shard(unit)));
  const at::Tensor totals = at::stack({loss, at::stack(squares).sum()});
  group_.sum(totals);

  // The kernel skips a step whose norm is not finite, and this makes it so if the loss is not.
  const at::Tensor norm = (totals[1].sqrt() + totals[0] * 0).to(at::kFloat);
  update({progress.updates + 1, learning_rate, train_.weight_decay, train_.max_grad_norm, norm},
         Random(Purpose::kRounding, {seed_, progress.step, -1}));
  const auto gradient_norm = norm.item<double>();  // The step's first wait for the device.
  return {totals[0].item<double>(), gradient_norm, std::isfinite(gradient_norm)};
}

void Learner::update(const ops::AdamWStep& step, Random rounding) {
  for (int64_t index = 0; index < units(); ++index) {
    const hf::Unit& unit = layout_[index];
    const Range owned = group_.shard_of(unit.size()).owned;
    const uint64_t key = rounding.next();
    for (const bool matrices : {true, false}) {
      const Range range = owned.overlap(matrices ? Range{0, unit.matrix_size()}
                                                 : Range{unit.matrix_size(), unit.size()});
      if (range.empty()) continue;
      const auto part = [&](const at::Tensor& x) {
        return x.defined() ? x.narrow(0, range.begin - owned.begin, range.size()) : x;
      };
      ops::AdamWStep own = step;
      own.weight_decay = matrices ? step.weight_decay : 0;
      own.rounding = {key, range.begin};
      ops::adamw(
          {part(weights_.master(index)), part(gradients_.shard(index)), part(first_moments_[index]),
           part(second_moments_[index]), part(weights_.working_copy(index))},
          own);
    }
    weights_.mark_changed(index);
  }
}

void Learner::check_overlap(const Sample& sample) {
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
    for (int64_t unit = 0; unit < units(); ++unit) weights_.mark_changed(unit);
    accumulate_gradient(batch, shape, /*step=*/0);
    std::vector<at::Tensor> squares;
    for (int64_t unit = 0; unit < units(); ++unit) {
      for (const at::Tensor& slice : gradients_.shard(unit).chunk(kSlices))
        squares.push_back(ops::sum_of_squares(slice));
      gradients_.shard(unit).zero_();
    }
    return at::stack(squares).sqrt().view({units(), kSlices});
  };
  // Overlapped first, while the other ranks' weights have yet to arrive.
  const at::Tensor overlapped = slice_norms(true);
  const at::Tensor serial = slice_norms(false);
  group_.set_overlap(train_.overlap);
  const at::Tensor agree =
      (overlapped - serial).abs() <= kTolerance * serial.amax(1, /*keepdim=*/true);
  if (serial.isfinite().all().item<bool>() && !agree.all().item<bool>()) {
    throw std::runtime_error(
        "overlapped and serial communication give different gradients; set train.overlap to false");
  }
}

}  // namespace endprompt
