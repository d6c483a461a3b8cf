#pragma once

#include "endprompt/config/config.h"
#include "endprompt/distributed/world.h"

namespace endprompt {

enum class Outcome : uint8_t { kFinished, kStopped };

/// Runs, or resumes, the job that `config` describes, as one rank of `world`. Everything that can
/// be checked is checked before weights are read or the run folder is written. Once training has
/// begun, SIGTERM, SIGINT and SIGUSR1 make it save and stop at the end of the step.
Outcome train(const Config& config, const distributed::World& world = {});

}  // namespace endprompt
