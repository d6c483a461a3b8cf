#pragma once

#include <memory>
#include <optional>
#include <string>

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/export.h"
#include "endprompt/hf/hub.h"
#include "endprompt/store/checkpoint.h"
#include "endprompt/tokenizer/tokenizer.h"

namespace endprompt {

/// The checkpoint at `folder`, or the newest of the run there; nothing if it is neither.
std::optional<Checkpoint> find_checkpoint(const fs::path& folder);

/// A checkpoint's weights, with any adapters merged in.
std::unique_ptr<hf::TensorSource> model_weights(const Checkpoint& checkpoint);

/// Whatever a user may give as MODEL: a Hugging Face folder, a peft adapter, a hub id, a run folder
/// (its newest checkpoint) or a checkpoint. Each part is fetched only when it is asked for.
class StoredModel {
 public:
  /// Only its weights show whether a model that config.json ties really is tied. They are fetched
  /// for that now, unless less is needed.
  explicit StoredModel(std::string name, hf::Need need = hf::Need::kWeights);

  const hf::Architecture& architecture() const { return architecture_; }
  const std::optional<Checkpoint>& checkpoint() const { return checkpoint_; }
  /// Whether the name is of a run, and so stands for other weights as that run goes on.
  bool follows_a_run() const { return checkpoint_ && checkpoint_->folder() != name_; }
  /// The same folder, as if no adapter lay in it.
  std::optional<StoredModel> without_adapter() const;

  /// The hub commit, or nothing for a local folder.
  const std::string& revision() const { return revision_; }
  hf::Description description() const;
  Tokenizer tokenizer(const TokenizerOptions& options = {}) const {
    return Tokenizer(description().tokenizer_folder, options);
  }
  /// Every id that ends an answer.
  Tokens stop_tokens(const Tokenizer& tokenizer) const;

  /// Whether `weights` would need no download.
  bool has_weights() const;
  /// Checks that the weights are all there, and reads none yet.
  std::unique_ptr<hf::TensorSource> weights() const;

 private:
  /// Where config.json is.
  fs::path folder(hf::Need need) const;

  std::string name_;
  std::optional<Checkpoint> checkpoint_;
  std::string revision_;
  std::string base_;  // Another model's name, if this is an adapter alone.
  std::optional<fs::path> adapter_;
  hf::Architecture architecture_;
  bool stored_tied_ = false;
};

/// The tokenizer of MODEL, which may also be a folder that holds nothing else.
Tokenizer load_tokenizer(const std::string& name);

}  // namespace endprompt
