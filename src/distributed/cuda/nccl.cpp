#include <cstdlib>
#include <format>

#include <ATen/Context.h>

#include "distributed/backends.h"

#include ENDPROMPT_NCCL_HEADER

namespace endprompt::distributed {

c10d::Backend* endprompt_make_nccl(const World& world, c10::Device device,
                                   const c10::intrusive_ptr<c10d::Store>& store) {
  // The options hold an ncclConfig_t, whose size changes between versions.
  int loaded = 0;
  if (ncclGetVersion(&loaded) != ncclSuccess || loaded != NCCL_VERSION_CODE) {
    throw std::runtime_error(
        std::format("NCCL {} was loaded, but LibTorch needs its own {}; check LD_PRELOAD", loaded,
                    NCCL_VERSION_CODE));
  }
  if (world.one_node) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  // LibTorch would abort on a peer's death before the watchdog has named it. torchrun asks for
  // that.
  ::setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0", /*replace=*/1);
  at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  // At high priority, a collective starts as soon as any SM is free instead of after a whole GEMM.
  auto options = nccl::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = kBackendTimeout;
  auto backend =
      c10::make_intrusive<nccl::ProcessGroupNCCL>(store, world.rank, world.size, options);
  backend->setBoundDeviceId(device);
  return backend.release();
}

}  // namespace endprompt::distributed
