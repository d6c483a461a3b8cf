// A checkpoint folder, as docs/formats.md specifies it. It names tensors as Hugging Face does, so
// it depends neither on the rank count nor on how buffers are laid out in memory.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "endprompt/base/json.h"
#include "endprompt/hf/safetensors.h"
#include "endprompt/hf/tensor_source.h"

namespace endprompt {

/// The version of the run folder and checkpoint formats.
inline constexpr int kFormatVersion = 2;

/// Refuses a document from a later release than this.
void require_known_format(const Json& document, const fs::path& file);

/// The first three hold what is trained, the fourth any units that are kept as they were, and the
/// last a `WeightSample` from before training.
enum class StatePart : uint8_t { kWeights, kFirstMoment, kSecondMoment, kFrozen, kStart };

/// How far a run has come.
struct Progress {
  int64_t step = 0;
  int64_t samples = 0;  ///< The index of the next one.
  int64_t updates = 0;  ///< Steps that were not skipped.
};

/// Some consecutive elements of a flattened tensor.
struct TensorPiece {
  std::string name;
  Range range;
};

/// By path within the checkpoint.
using Checksums = std::map<std::string, std::string>;

/// Writes one rank's pieces of one part of the state.
Checksums write_state_file(const fs::path& folder, StatePart part, int rank,
                           std::span<const TensorPiece> pieces, const hf::TensorSource& values,
                           hf::Dtype dtype);

/// Completes a checkpoint. `run` is the run's record.
void write_manifest(const fs::path& folder, const Progress& progress, const Json& run,
                    const Checksums& files);

/// Thrown for a checkpoint whose bytes are not those that were written.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

class Checkpoint {
 public:
  static constexpr const char* kModelFolder = "model";
  static bool exists_at(const fs::path& folder);

  /// Reads and checks the manifest only.
  explicit Checkpoint(const fs::path& folder);

  const fs::path& folder() const { return folder_; }
  /// The extended model's config.json and tokenizer files.
  fs::path model_folder() const { return folder_ / kModelFolder; }
  const Progress& progress() const { return progress_; }
  const Json& run() const { return run_; }

  /// Compares checksums, on all cores: of every `of`-th file from the `share`-th on.
  void verify(int share = 0, int of = 1) const;
  /// Only of the files that make up the model, leaving out the optimizer's.
  void verify_model() const;

  bool has(StatePart part) const;
  std::unique_ptr<hf::TensorSource> open(StatePart part) const;

 private:
  void verify_files(const std::vector<std::string>& names) const;

  fs::path folder_;
  Progress progress_;
  Json run_;
  Checksums files_;
};

}  // namespace endprompt
