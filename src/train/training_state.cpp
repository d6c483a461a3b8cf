#include "endprompt/train/training_state.h"

#include <map>
#include <ranges>

#include <ATen/ops/from_blob.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/device.h"

namespace endprompt {
namespace {

std::vector<int64_t> sizes_of(const hf::Layout& layout) {
  return layout | std::views::transform(&hf::Unit::size) | std::ranges::to<std::vector>();
}

}  // namespace

/// One part of this rank's state, as named pieces of tensors.
class TrainingState::View : public hf::TensorSource {
 public:
  View(const TrainingState& state, StatePart part, std::span<const at::Tensor> shards) {
    for (int64_t index = 0; index < std::ssize(state.layout_of(part)); ++index) {
      const hf::Unit& unit = state.layout_of(part)[index];
      const Range owned = state.group_.shard_of(unit.size()).owned;
      for (const hf::Slot& slot : unit.slots) {
        const Range held = slot.range.overlap(owned);
        if (held.empty()) continue;
        pieces.push_back({slot.name, {held.begin - slot.range.begin, held.end - slot.range.begin}});
        homes_[slot.name] = {shards[index], slot.range.begin - owned.begin};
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

TrainingState::TrainingState(hf::TrainingLayout layout, const MemoryPlan& plan,
                             distributed::Group& group)
    : layout_(std::move(layout)),
      group_(group),
      trained_(sizes_of(layout_.trained), group, ops::dtype_of(plan.state),
               ops::dtype_of(plan.precision),
               /*resident=*/plan.sharding == Sharding::kGradients),
      frozen_(sizes_of(layout_.frozen), group, ops::dtype_of(plan.precision),
              ops::dtype_of(plan.precision),
              /*resident=*/plan.sharding == Sharding::kGradients),
      gradients_(sizes_of(layout_.trained), group,
                 ops::dtype_of(plan.gradient(group.job().size()))) {
  for (int64_t unit = 0; unit < units(); ++unit) {
    const at::Tensor& master = trained_.master(unit);
    for (std::vector<at::Tensor>* moments : {&first_moments_, &second_moments_}) {
      moments->push_back(plan.offload ? ops::host_zeros(master.numel(), master.options())
                                      : ops::zeros(master.sizes(), master.options()));
    }
  }
}

std::vector<StatePart> TrainingState::parts() const {
  std::vector parts{StatePart::kWeights, StatePart::kFirstMoment, StatePart::kSecondMoment};
  if (hf::parameter_count(layout_.frozen) > 0) parts.push_back(StatePart::kFrozen);
  return parts;
}

const at::Tensor& TrainingState::shard(StatePart part, int64_t unit) const {
  if (part == StatePart::kFrozen) return frozen_.master(unit);
  if (part == StatePart::kWeights) return trained_.master(unit);
  return (part == StatePart::kFirstMoment ? first_moments_ : second_moments_)[unit];
}

void TrainingState::load(StatePart part, const hf::TensorSource& source) {
  for (int64_t index = 0; index < std::ssize(layout_of(part)); ++index) {
    const hf::Unit& unit = layout_of(part)[index];
    load_unit(source, unit, group_.shard_of(unit.size()).owned, shard(part, index));
    group_.job().progress();
    if (part != StatePart::kWeights) continue;
    if (const at::Tensor& copy = trained_.working_copy(index); copy.defined())
      copy.copy_(trained_.master(index));
    trained_.mark_changed(index);
  }
}

std::vector<at::Tensor> TrainingState::shards(StatePart part) const {
  return {std::from_range,
          std::views::iota(int64_t{0}, std::ssize(layout_of(part))) |
              std::views::transform([&](int64_t unit) { return shard(part, unit); })};
}

Checksums TrainingState::save(StatePart part, std::span<const at::Tensor> shards,
                              const fs::path& folder) const {
  const View view(*this, part, shards);
  return write_state_file(
      folder, part, group_.job().rank(), view.pieces, view,
      shards.front().scalar_type() == at::kFloat ? hf::Dtype::kFp32 : hf::Dtype::kBf16);
}

UnitWeights TrainingState::weights(int64_t unit) {
  if (layout_.trains_whole(unit)) return {trained_.gather(unit)};
  const at::Tensor frozen = frozen_.gather(unit);
  return merge_unit(layout_, unit, frozen, trained_.gather(unit));
}

void TrainingState::prefetch(int64_t unit) {
  if (!layout_.trains_whole(unit)) frozen_.prefetch(unit);
  trained_.prefetch(unit);
}

FlatGradient TrainingState::open(int64_t unit, bool may_be_blank) {
  const hf::Unit& tensors = layout_.trained[unit];
  const bool blank = may_be_blank && gradients_.is_unopened(unit);
  return {tensors, gradients_.open(unit, Range{0, blank ? tensors.matrix_size() : 0}), blank};
}

ops::AdamWState TrainingState::shards_to_update(int64_t unit) {
  forget_gathered(unit);
  return {trained_.master(unit), gradients_.shard(unit), first_moments_[unit],
          second_moments_[unit], trained_.working_copy(unit)};
}

}  // namespace endprompt
