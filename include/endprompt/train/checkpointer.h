#pragma once

#include <optional>

#include "endprompt/distributed/job.h"
#include "endprompt/hf/export.h"
#include "endprompt/train/checkpoint.h"
#include "endprompt/train/run_folder.h"

namespace endprompt {

class Learner;

/// Finds the newest whole checkpoint of a run, with all ranks sharing the reading. Newer ones that
/// are damaged are set aside, with a warning.
std::optional<Checkpoint> find_resume_point(distributed::Job& job, const RunPaths& run);

/// All ranks write their shards at once; the checkpoint appears when they all have.
void save_checkpoint(distributed::Job& job, const fs::path& destination, const Learner& learner,
                     const Progress& progress, const RunRecord& record,
                     const hf::ModelFiles& model_files);

}  // namespace endprompt
