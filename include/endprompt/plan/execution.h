// The second stage of planning: how a run spec runs on some hardware.

#pragma once

#include <optional>

#include "endprompt/plan/memory_plan.h"
#include "endprompt/plan/run_spec.h"

namespace endprompt {

/// Nothing in it is `auto`, and nothing changes it once it is made.
struct Execution {
  Hardware hardware;
  MemoryPlan memory;
  PlanCosts costs;
  Config::Runtime runtime;
  /// Each rank's copy of its state, in host memory, if checkpoints are written in the background.
  int64_t snapshot_bytes = 0;
  /// Whether evaluation, which was left at `auto`, gave way to training.
  bool evaluation_left_out = false;
};

inline constexpr const char* kEvaluationLeftOut =
    "eval is left out: there is no room for its KV cache beside the run";

/// A pure function. The `auto` choices of `wanted` become the stored run's where those still apply,
/// and otherwise the fastest that fit. If none fit, it refuses and says what would.
Execution plan_execution(const RunSpec& spec, const Config& wanted, const Hardware& hardware,
                         const std::optional<RunRecord>& stored);

/// Both stages' results as settings, which resolve to the same again. A run stores them.
Config resolved_config(const RunSpec& spec, const Execution& execution);

}  // namespace endprompt
