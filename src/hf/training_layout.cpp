#include "endprompt/hf/training_layout.h"

#include "endprompt/hf/lora.h"

namespace endprompt::hf {
namespace {

bool is_attention(const Slot& slot) { return slot.name.contains(".self_attn."); }

Unit trained_part(const Unit& unit, const Trainable& trainable) {
  const int64_t rank = trainable.lora.rank;
  Unit trained;
  for (const Slot& slot : unit.slots) {
    const bool whole = rank > 0 ? slot.name == kEmbeddingName || slot.name.ends_with("norm.weight")
                                : trainable.all_weights() || is_attention(slot);
    if (whole) {
      trained.add(slot.name, slot.shape);
    } else if (rank > 0 && slot.shape.size() == 2 && is_attention(slot)) {
      trained.add(lora_a_of(slot.name), {rank, slot.shape[1]});
      trained.add(lora_b_of(slot.name), {slot.shape[0], rank});
    }
  }
  return trained;
}

}  // namespace

TrainingLayout training_layout(const Architecture& model, const Trainable& trainable) {
  TrainingLayout layout(layout_of(model));
  if (trainable.lora.rank > 0) layout.adapter_scale = trainable.lora.scale();
  for (int64_t unit = 0; unit < std::ssize(layout.model); ++unit) {
    layout.trained[unit] = trained_part(layout.model[unit], trainable);
    if (!layout.trains_whole(unit) || trainable.objective == Objective::kDistill)
      layout.frozen[unit] = layout.model[unit];
  }
  return layout;
}

}  // namespace endprompt::hf
