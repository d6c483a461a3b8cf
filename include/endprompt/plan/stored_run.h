// When a command line and the run in its output folder are one run, and what the stored one keeps.

#pragma once

#include <string>
#include <vector>

#include "endprompt/store/run_record.h"

namespace endprompt {

/// Each setting by which `wanted` asks to learn something else than `stored` does, in words.
std::vector<std::string> conflicts(const Config& wanted, const RunRecord& stored);

/// Each default that `wanted` would take and `stored` overrules, as "key: value".
std::vector<std::string> overruled_defaults(const Config& wanted, const RunRecord& stored);
void log_overruled_defaults(const Config& wanted, const RunRecord& stored);

/// `wanted`, with the stored value for each key that decides what is learned, so that a run
/// outlives the defaults that it began with. It refuses if there are conflicts.
Config resumed_config(const Config& wanted, const RunRecord& stored);

/// Refuses a model or a corpus whose contents are not those that `stored` began with.
void require_same_inputs(const RunRecord& stored, const RunRecord& now);

/// An unfinished run's budget is lowered only by an override, and not below the `step` it is at.
void require_budget_kept(const Config& wanted, int64_t steps, int64_t stored_steps, int64_t step);

}  // namespace endprompt
