#include "endprompt/store/stored_model.h"

#include <format>

#include "endprompt/hf/lora.h"
#include "endprompt/hf/peft.h"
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

StoredModel::StoredModel(std::string name, hf::Need need)
    : name_(std::move(name)), checkpoint_(find_checkpoint(name_)), base_(name_) {
  if (checkpoint_) {
    architecture_ = hf::read_architecture(checkpoint_->model_folder());
    architecture_.window = architecture_.stated_window;  // We wrote it.
    return;
  }
  const hf::ModelFolder own = hf::locate_model(name_, hf::Need::kConfig);
  revision_ = own.revision;
  if (fs::exists(own.path / hf::kAdapterConfig)) {
    adapter_ = own.path;
    if (!fs::exists(own.path / "config.json"))
      base_ = expand_home(hf::PeftAdapter(own.path).base());
  }
  architecture_ = hf::read_architecture(folder(hf::Need::kConfig));
  stored_tied_ = architecture_.tied_embeddings;
  if (!stored_tied_) return;
  const fs::path stored = folder(need == hf::Need::kWeights ? need : hf::Need::kConfig);
  if ((adapter_ && hf::PeftAdapter(*adapter_).unties()) ||
      (hf::has_weights(stored) && hf::Weights(stored, stored_tied_).head_differs()))
    architecture_.tied_embeddings = false;
}

std::optional<StoredModel> StoredModel::without_adapter() const {
  if (!adapter_ || base_ != name_) return std::nullopt;
  StoredModel plain = *this;
  plain.adapter_.reset();
  plain.architecture_.tied_embeddings = stored_tied_;
  return plain;
}

fs::path StoredModel::folder(hf::Need need) const {
  return checkpoint_ ? checkpoint_->model_folder() : hf::locate_model(base_, need).path;
}

hf::Description StoredModel::description() const {
  const fs::path base = folder(hf::Need::kTokenizer);
  const bool own = adapter_ && (fs::exists(*adapter_ / "tokenizer.json") ||
                                fs::exists(*adapter_ / "tokenizer.model"));
  return {base, own ? *adapter_ : base};
}

Tokens StoredModel::stop_tokens(const Tokenizer& tokenizer) const {
  Tokens tokens = hf::read_eos_ids(description().config_folder);
  if (const auto eos = tokenizer.eos()) tokens.push_back(*eos);
  std::erase_if(tokens,
                [&](TokenId token) { return token < 0 || token >= architecture_.vocab_size; });
  return tokens;
}

bool StoredModel::has_weights() const {
  return checkpoint_ || hf::has_weights(folder(hf::Need::kConfig));
}

std::unique_ptr<hf::TensorSource> StoredModel::weights() const {
  if (checkpoint_) {
    checkpoint_->verify_model();
    return model_weights(*checkpoint_);
  }
  const hf::Layout layout = hf::layout_of(architecture_);
  auto stored = std::make_unique<hf::Weights>(folder(hf::Need::kWeights), stored_tied_);
  stored->require(layout);
  if (!adapter_) return stored;
  return hf::PeftAdapter(*adapter_).apply(std::move(stored), layout);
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
  if (const auto checkpoint = find_checkpoint(name)) return Tokenizer(checkpoint->model_folder());
  const fs::path folder = hf::locate_model(name, hf::Need::kTokenizer).path;
  return fs::exists(folder / hf::kAdapterConfig)
             ? StoredModel(name, hf::Need::kTokenizer).tokenizer()
             : Tokenizer(folder);
}

}  // namespace endprompt
