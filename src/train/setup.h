#pragma once

#include <memory>
#include <optional>

#include <c10/core/Device.h>

#include "endprompt/distributed/job.h"
#include "endprompt/hf/export.h"
#include "endprompt/plan/execution.h"
#include "endprompt/store/run_folder.h"
#include "endprompt/store/stored_model.h"
#include "endprompt/store/weight_sample.h"
#include "train/evaluator.h"

namespace endprompt {

/// All that a run needs, checked and agreed on by every rank. Nothing has been loaded, and the run
/// folder has only been tidied: damaged checkpoints are set aside, and half-written ones removed.
struct Setup {
  const RunSpec spec;
  const Execution execution;
  const RunRecord record;
  c10::Device device;
  std::optional<RunFolder> folder;  ///< On rank 0 only.
  /// Null if the base is a run that has moved on since this one began.
  std::unique_ptr<hf::TensorSource> base_weights;
  std::optional<WeightSample> before_training;
  hf::ModelFiles model_files;
  Dataset dataset;
  std::optional<Checkpoint> resume_point;
  Progress start;
  StepSchedule schedule;
  std::optional<Evaluator> evaluator;  ///< If the run evaluates itself.
};

/// Makes the cheap checks first: a typo must not wait for a corpus to be tokenized.
Setup set_up(const Config& given, distributed::Job& job);

}  // namespace endprompt
