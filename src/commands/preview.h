#pragma once

#include <spdlog/spdlog.h>

#include "endprompt/base/text.h"
#include "endprompt/plan/stored_run.h"
#include "endprompt/store/run_folder.h"

namespace endprompt {

/// The run that `train` would resume, for a command that only looks. Another model, or settings
/// that `train` would refuse there, can still be tried out as a new run.
inline std::optional<RunRecord> run_to_resume(const Config& config) {
  std::optional<RunRecord> stored = RunPaths{config.output}.stored_run();
  if (!stored) return stored;
  std::vector<std::string> found = conflicts(config, *stored);
  if (stored->config.model != config.model) found.push_back("its model is " + stored->config.model);
  if (found.empty()) {
    log_overruled_defaults(config, *stored);
    return stored;
  }
  spdlog::warn("this is a new run, not the one in {}: {}", config.output, join(found, ", "));
  return std::nullopt;
}

}  // namespace endprompt
