#pragma once

#include <future>
#include <optional>
#include <vector>

#include <ATen/core/Tensor.h>

#include "endprompt/distributed/job.h"
#include "endprompt/hf/export.h"
#include "endprompt/store/checkpoint.h"
#include "endprompt/store/run_folder.h"
#include "endprompt/store/weight_sample.h"

namespace endprompt {

class TrainingState;

/// Finds the newest whole checkpoint of a run, with all ranks sharing the reading. Newer ones that
/// are damaged are set aside, with a warning.
std::optional<Checkpoint> find_resume_point(distributed::Job& job, const RunPaths& run);

/// Saves one checkpoint at a time. All ranks write their shards at once, into a staged folder, and
/// the checkpoint appears when they all have. Every rank makes the same calls.
class Checkpointer {
 public:
  /// What every checkpoint holds beside the state.
  struct Description {
    const RunRecord& record;
    const hf::ModelFiles& model_files;
    const std::optional<WeightSample>& before_training;
  };

  Checkpointer(distributed::Job& job, const TrainingState& state, Description description)
      : job_(job), state_(state), description_(description) {}

  /// In the `background`, a thread writes a snapshot in host memory. Otherwise `publish` writes the
  /// state itself, which must not change until then.
  void begin(const fs::path& destination, const Progress& progress, bool background);
  /// Whether a checkpoint has been begun and not published.
  bool pending() const { return files_.valid(); }
  /// Whether this rank's thread is still at work.
  bool writing() const;
  /// Waits for all ranks' files. If any rank failed, all throw and nothing is left behind.
  void publish();

 private:
  using Shards = std::vector<std::vector<at::Tensor>>;  // By part, then by unit.

  const Shards& snapshot_of(const Shards& state);

  distributed::Job& job_;
  const TrainingState& state_;
  Description description_;
  Shards snapshot_;
  Progress progress_;
  std::optional<StagedFolder> staged_;  // On rank 0 only.
  std::future<Checksums> files_;  // Last, so that the thread ends before its folder is removed.
};

}  // namespace endprompt
