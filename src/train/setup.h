#pragma once

#include <memory>
#include <optional>

#include <c10/core/Device.h>

#include "endprompt/distributed/job.h"
#include "endprompt/hf/export.h"
#include "endprompt/infer/probe.h"
#include "endprompt/train/memory_plan.h"
#include "endprompt/train/recipe.h"
#include "endprompt/train/run_folder.h"

namespace endprompt {

/// All that a run needs, checked and agreed on by every rank. Nothing has been loaded or begun.
struct Setup {
  RunRecord record;
  c10::Device device;
  hf::Architecture model;  ///< The extended one.
  Planner planner;
  std::optional<RunFolder> folder;  ///< On rank 0 only.
  Dataset dataset;
  std::unique_ptr<hf::TensorSource> base_weights;
  hf::ModelFiles model_files;
  std::optional<Checkpoint> resume_point;
  Progress start;
  Budget budget;
  StoredModel base;
  std::optional<infer::Probe> probe;  ///< If the run evaluates itself.
};

/// Makes the cheap checks first: a typo must not wait for a corpus to be tokenized.
Setup set_up(const Config& wanted, distributed::Job& job);

}  // namespace endprompt
