#include "endprompt/store/stored_model.h"

#include <format>

#include "endprompt/hf/lora.h"
#include "endprompt/hf/training_layout.h"
#include "endprompt/hf/weights.h"
#include "endprompt/store/run_folder.h"

namespace endprompt {

std::optional<Checkpoint> find_checkpoint(const fs::path& folder) {
  const RunPaths run{folder};
  if (const auto all = run.checkpoints_newest_first(); !all.empty()) return Checkpoint(all.front());
  if (fs::exists(run.record()))
    throw InputError("{}: the run has no checkpoint yet", folder.string());
  if (Checkpoint::exists_at(folder)) return Checkpoint(folder);
  return std::nullopt;
}

StoredModel::StoredModel(std::string name)
    : name_(std::move(name)),
      checkpoint_(find_checkpoint(name_)),
      architecture_(hf::read_architecture(folder(hf::Need::kConfig).path)) {}

hf::ModelFolder StoredModel::folder(hf::Need need) const {
  if (checkpoint_) return {checkpoint_->model_folder(), ""};
  return hf::locate_model(name_, need);
}

std::unique_ptr<hf::TensorSource> StoredModel::weights() const {
  if (!checkpoint_) {
    return std::make_unique<hf::Weights>(folder(hf::Need::kWeights).path,
                                         hf::layout_of(architecture_));
  }
  checkpoint_->verify_model();
  return model_weights(*checkpoint_);
}

std::unique_ptr<hf::TensorSource> model_weights(const Checkpoint& checkpoint) {
  const auto trainable =
      hf::Trainable::of(record_from_json(checkpoint.run(), checkpoint.folder()).config);
  if (trainable.all_weights()) return checkpoint.open(StatePart::kWeights);
  return std::make_unique<hf::MergedAdapters>(
      checkpoint.open(StatePart::kFrozen), checkpoint.open(StatePart::kWeights),
      hf::training_layout(hf::read_architecture(checkpoint.model_folder()), trainable));
}

Tokenizer load_tokenizer(const std::string& name) {
  const auto checkpoint = find_checkpoint(name);
  return Tokenizer(checkpoint ? checkpoint->model_folder()
                              : hf::locate_model(name, hf::Need::kTokenizer).path);
}

// Stored runs hold this value, so how it is computed is part of their format.
std::string fingerprint(const hf::Architecture& model, const hf::TensorSource& weights) {
  constexpr int64_t kSampled = 4096;
  Json settings = {
      {"heads", model.heads}, {"epsilon", model.norm_epsilon}, {"window", model.window}};
  hf::write_rope(model.rope, settings);
  Hasher hasher;
  hasher.add(std::as_bytes(std::span<const uint8_t>(Json::to_cbor(settings))));
  for (const hf::Unit& unit : hf::layout_of(model)) {
    for (const hf::Slot& slot : unit.slots) {
      const int64_t size = slot.range.size();
      hasher.add(std::format("{} {}", slot.name, size));
      weights.stream(
          slot.name, {0, std::min(size, kSampled)},
          [&](int64_t, std::span<const float> values) { hasher.add(std::as_bytes(values)); });
    }
  }
  return hasher.digest();
}

}  // namespace endprompt
