// The first stage of planning: what a run learns. It does not depend on the hardware.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "endprompt/config/config.h"
#include "endprompt/data/dataset.h"
#include "endprompt/hf/training_layout.h"
#include "endprompt/plan/schedule.h"
#include "endprompt/store/run_record.h"

namespace endprompt {

/// Nothing in it is `auto`, and nothing changes it once it is made.
struct RunSpec {
  std::string model;
  std::string output;
  hf::Architecture base;
  int64_t base_window = 0;  ///< What is stretched.
  hf::Stretch stretch;
  hf::Architecture extended;  ///< What is trained and exported.
  /// Then the bands are where the search starts.
  bool awaits_calibration = false;
  bool from_scratch = false;
  hf::Trainable trainable;
  DatasetSpec data;
  Config::Optimizer optimizer;
  Budget budget;
  Config::Probes probes;
  std::vector<std::string> eval_files;  ///< There may be none.
  Config::Checkpoint checkpoint;

  TokenizerOptions tokenizer_options() const {
    return {data.corpus.tokenizer_settings, data.corpus.end_token};
  }
  int64_t seed() const { return data.seed; }
  bool distills() const { return trainable.objective == Objective::kDistill; }
  /// Then the schedule depends on the corpus's size.
  bool counts_epochs() const { return std::holds_alternative<EpochBudget>(budget); }
  StepSchedule schedule(int64_t samples_per_epoch, const Progress& start = {}) const {
    return {optimizer, budget, data.sequence_length, samples_per_epoch, start};
  }
  /// Unless it counts epochs.
  StepSchedule schedule() const {
    if (counts_epochs()) throw std::logic_error("a schedule in epochs needs the corpus's size");
    return schedule(/*samples_per_epoch=*/0);
  }
};

/// The spec that calibration's result makes of one that awaits it.
RunSpec with_bands(RunSpec spec, const hf::Bands& bands);

Budget budget_of(const Config::Train& train);

/// A pure function, but for today's date. If `stored` is the run in the output folder, it is
/// resumed or refused.
RunSpec resolve_run(const Config& wanted, const hf::Architecture& base,
                    const std::optional<RunRecord>& stored, const fs::path& default_cache);

}  // namespace endprompt
