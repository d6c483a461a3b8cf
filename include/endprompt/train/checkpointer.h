#pragma once

#include <optional>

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

/// All ranks write their shards at once; the checkpoint appears when they all have.
void save_checkpoint(distributed::Job& job, const fs::path& destination, const TrainingState& state,
                     const Progress& progress, const RunRecord& record,
                     const hf::ModelFiles& model_files,
                     const std::optional<WeightSample>& before_training);

}  // namespace endprompt
