#include "libtorch_commands.h"

#include <spdlog/spdlog.h>

#include "endprompt/base/error.h"
#include "endprompt/base/signals.h"
#include "endprompt/distributed/launcher.h"
#include "endprompt/train/trainer.h"

namespace endprompt::cli {
namespace {

int run_training(const Config& config, std::optional<int> nproc, const Arguments& arguments) {
  const auto world = distributed::world_from_environment();
  if (world && nproc && !world->own_launcher && *nproc != world->size) {
    throw InputError("--nproc: torchrun or srun has already started {} ranks", world->size);
  }
  if (!world) {
    const int ranks = nproc ? *nproc : default_ranks(config);
    if (ranks > 1 || distributed::forced_backend()) return distributed::launch(ranks, arguments);
  }
  if (world && world->rank > 0) spdlog::set_level(spdlog::level::err);
  exit_on_stop_signal();
  return train(config, world.value_or(distributed::World{})) == Outcome::kStopped ? kResumable
                                                                                  : kSuccess;
}

}  // namespace

LibTorchCommands with_libtorch(const Arguments& /*arguments*/) {
  return {run_training, dry_run, export_run, inspect, generate, evaluate, extend, doctor};
}

}  // namespace endprompt::cli
