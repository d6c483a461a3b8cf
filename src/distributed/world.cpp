#include "endprompt/distributed/world.h"

#include <charconv>
#include <climits>
#include <filesystem>
#include <regex>

#include <unistd.h>

#include "endprompt/base/error.h"
#include "endprompt/base/process.h"

namespace endprompt::distributed {
namespace {

std::string required(const char* name) {
  if (auto value = environment(name)) return *value;
  throw InputError("{} is not set, though the environment describes a job of several ranks", name);
}

int number(const char* name, int least, int most = INT_MAX) {
  const std::string text = required(name);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end != '\0' || value < least || value > most) {
    throw InputError("{}: expected a whole number from {} to {}, found \"{}\"", name, least, most,
                     text);
  }
  return value;
}

int number_or(const char* name, int fallback) {
  return environment(name) ? number(name, 0) : fallback;
}

World from_torchrun() {
  World world;
  world.size = number("WORLD_SIZE", 1);
  world.rank = number("RANK", 0, world.size - 1);
  if (world.size == 1 && !forced_backend()) return world;
  world.local_rank = number_or("LOCAL_RANK", world.rank);
  world.one_node = number_or("LOCAL_WORLD_SIZE", 0) == world.size;
  world.host = required("MASTER_ADDR");
  world.port = number("MASTER_PORT", 1, UINT16_MAX);
  world.launcher_hosts_store = environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  world.own_launcher = environment("ENDPROMPT_LAUNCHER").has_value();

  return world;
}

/// `srun --pty bash` describes all its tasks, but only one of them has a shell to start us from.
/// A step that is started from that shell inherits the variable, and has no terminal.
bool in_an_interactive_shell() {
  if (!environment("SLURM_PTY_PORT")) return false;
  const int task = number_or("SLURM_TASK_PID", 0);
  std::error_code gone;
  const std::string input = std::filesystem::read_symlink(std::format("/proc/{}/fd/0", task), gone);
  return task != ::getpid() && (gone || input.starts_with("/dev/pts/"));
}

World from_srun(int size) {
  World world;
  world.size = size;
  world.rank = number("SLURM_PROCID", 0, size - 1);
  world.local_rank = number_or("SLURM_LOCALID", world.rank);
  world.one_node = number_or("SLURM_STEP_NUM_NODES", 0) == 1;
  const auto host = environment("MASTER_ADDR");
  world.host = host ? *host : first_slurm_host(required("SLURM_STEP_NODELIST"));
  // Jobs that share a node need different ports, below the range that the kernel hands out.
  world.port = environment("MASTER_PORT") ? number("MASTER_PORT", 1, UINT16_MAX)
                                          : 20000 + number_or("SLURM_JOB_ID", 0) % 10000;
  return world;
}

}  // namespace

std::optional<Backend> forced_backend() {
  const auto name = environment("ENDPROMPT_BACKEND");
  if (!name) return std::nullopt;
  if (name != "nccl" && name != "gloo")
    throw InputError("ENDPROMPT_BACKEND: expected nccl or gloo, found \"{}\"", *name);
  return name == "nccl" ? Backend::kNccl : Backend::kGloo;
}

std::optional<World> world_from_environment() {
  if (environment("RANK") && environment("WORLD_SIZE")) return from_torchrun();
  // A batch script sees SLURM_NTASKS too, though only one copy of it runs.
  const int tasks = number_or("SLURM_STEP_NUM_TASKS",
                              environment("MASTER_ADDR") ? number_or("SLURM_NTASKS", 1) : 1);
  if (tasks > 1 && !in_an_interactive_shell()) return from_srun(tasks);
  return std::nullopt;
}

std::string first_slurm_host(const std::string& list) {
  const std::string firsts = std::regex_replace(list, std::regex(R"(\[(\d+)[^\]]*\])"), "$1");
  return firsts.substr(0, firsts.find(','));
}

}  // namespace endprompt::distributed
