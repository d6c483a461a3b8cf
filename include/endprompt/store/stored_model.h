#pragma once

#include <memory>
#include <optional>
#include <string>

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/hub.h"
#include "endprompt/store/checkpoint.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// The checkpoint at `folder`, or the newest of the run there; nothing if it is neither.
std::optional<Checkpoint> find_checkpoint(const fs::path& folder);

/// A checkpoint's weights, with any adapters merged in.
std::unique_ptr<hf::TensorSource> model_weights(const Checkpoint& checkpoint);

/// Whatever a user may give as MODEL: a Hugging Face folder, a hub id, a run folder (its newest
/// checkpoint) or a checkpoint. Each part is fetched only when it is asked for.
class StoredModel {
 public:
  explicit StoredModel(std::string name);

  const hf::Architecture& architecture() const { return architecture_; }
  const std::optional<Checkpoint>& checkpoint() const { return checkpoint_; }
  /// Holds config.json and the tokenizer files.
  hf::ModelFolder folder(hf::Need need = hf::Need::kTokenizer) const;

  Tokenizer tokenizer() const { return Tokenizer(folder().path); }
  /// Checks that the weights are all there, and reads none yet.
  std::unique_ptr<hf::TensorSource> weights() const;

 private:
  std::string name_;
  std::optional<Checkpoint> checkpoint_;
  hf::Architecture architecture_;
};

/// The tokenizer of MODEL, which may also be a folder that holds nothing else.
Tokenizer load_tokenizer(const std::string& name);

/// Tells models apart without reading them whole: by architecture, and a sample of every tensor.
std::string fingerprint(const hf::Architecture& model, const hf::TensorSource& weights);

}  // namespace endprompt
