#include <cstdlib>

#include <ATen/Context.h>
#include <fmt/core.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "distributed/backends.h"

namespace endprompt::distributed {

BackendPointer make_nccl(const World& world, const c10::intrusive_ptr<c10d::Store>& store) {
  // The options hold an ncclConfig_t, whose size changes between versions.
  int loaded = 0;
  if (ncclGetVersion(&loaded) != ncclSuccess || loaded != NCCL_VERSION_CODE) {
    throw std::runtime_error(
        fmt::format("NCCL {} was loaded, but LibTorch needs its own {}; check LD_LIBRARY_PATH",
                    loaded, NCCL_VERSION_CODE));
  }
  if (world.one_node) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  // At high priority, a collective starts as soon as any SM is free instead of after a whole GEMM.
  auto options = c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = kBackendTimeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, world.rank, world.size, options);
}

}  // namespace endprompt::distributed
