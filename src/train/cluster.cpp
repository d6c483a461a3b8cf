#include "train/cluster.h"

#include <algorithm>
#include <random>
#include <thread>

#include <spdlog/spdlog.h>

#include "endprompt/base/process.h"
#include "endprompt/ops/device.h"

namespace endprompt {

using distributed::Job;

c10::Device open_own_device(Auto<DeviceKind> wanted, Job& job) {
  const ops::VisibleGpus gpus = ops::visible_gpus();
  const DeviceKind kind = ops::choose_device(wanted, gpus);
  const distributed::World& world = job.world();
  // A scheduler may show each rank only its own GPU.
  const bool shared = (gpus.usable == 1 && !world.own_launcher) ||
                      distributed::forced_backend() == distributed::Backend::kGloo;
  const int index = shared ? world.local_rank % std::max(1, gpus.usable) : world.local_rank;
  if (kind == DeviceKind::kCuda && index >= gpus.usable) {
    throw InputError("--nproc: more ranks on this node than its {} GPUs", gpus.usable);
  }
  const c10::Device device = ops::open_device(kind, index);
  if (distributed::forced_backend() == distributed::Backend::kGloo) return device;

  const std::string own = ops::identity_of(device);
  const std::vector<std::string> all = job.exchange(own);
  if (const auto first = std::ranges::find(all, own) - all.begin();
      !own.empty() && first != job.rank()) {
    throw InputError(
        "ranks {} and {} are both on {}; start one task for each GPU, as with --gpus-per-node",
        first, job.rank(), own);
  }
  // --gpus-per-task hides the other GPUs in a cgroup, and NCCL then fails with "invalid device
  // ordinal" when it tries to reach them directly (NVIDIA/nccl#1066).
  if (device.is_cuda() && shared && job.ranks_per_node() > 1 &&
      environment("SLURM_GPUS_PER_TASK")) {
    ::setenv("NCCL_P2P_DISABLE", "1", /*replace=*/0);
    ::setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/0);
    spdlog::warn("--gpus-per-task keeps NCCL from NVLink; --gpus-per-node is faster");
  }
  return device;
}

Hardware shared_hardware(c10::Device device, Job& job) {
  const auto least = [&](int64_t own) {
    for (const std::string& theirs : job.exchange(std::to_string(own)))
      own = std::min<int64_t>(own, std::stoll(theirs));
    return own;
  };
  const int64_t host = least(ops::total_memory_bytes(c10::kCPU) / job.ranks_per_node());
  if (device.is_cpu()) return {DeviceKind::kCpu, job.size(), job.ranks_per_node(), host};
  return {DeviceKind::kCuda,
          job.size(),
          job.ranks_per_node(),
          least(ops::total_memory_bytes(device)),
          ops::supports(device, Precision::kFp8),
          host};
}

void require_shared_folder(const fs::path& output, Job& job) {
  if (job.alone()) return;
  const fs::path folder = nearest_existing(output);
  const std::string marker = job.broadcast([&] {
    const std::string name = std::format(".endprompt-{:x}", std::random_device()());
    File::create(folder / name).sync();
    return name;
  });
  // A network file system can take a moment to show a new file.
  for (int tries = 0; tries < 50 && !fs::exists(folder / marker); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::vector<std::string> seen = job.exchange(fs::exists(folder / marker) ? "yes" : "");
  if (job.leads()) fs::remove(folder / marker);
  job.exchange();
  if (const auto blind = std::ranges::find(seen, ""); blind != seen.end()) {
    throw InputError("output: rank {} does not see rank 0's {}; all nodes must share the folder",
                     blind - seen.begin(), output.string());
  }
}

}  // namespace endprompt
