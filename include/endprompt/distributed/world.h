#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace endprompt::distributed {

enum class Backend : uint8_t { kNccl, kGloo };

/// $ENDPROMPT_BACKEND, for checking the distributed path on one GPU: with it even a single rank
/// uses collectives, and under gloo ranks may share a GPU.
std::optional<Backend> forced_backend();

/// This process's place in a job, and where the ranks meet.
struct World {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  bool one_node = true;

  std::string host = "127.0.0.1";
  uint16_t port = 0;
  bool launcher_hosts_store = false;  ///< Otherwise rank 0 does.
  bool own_launcher = false;          ///< Then all ranks share one stderr.

  /// Then there is no store, no thread and no collective.
  bool alone() const { return port == 0; }
};

/// What `--nproc`, torchrun or srun has put in the environment, if any of them started us.
std::optional<World> world_from_environment();

/// The first name in a SLURM host list such as "gpu[07-09,12],login1".
std::string first_slurm_host(const std::string& list);

}  // namespace endprompt::distributed
