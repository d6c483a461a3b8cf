#include "endprompt/ops/device.h"

#include <format>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include "endprompt/base/error.h"
#include "endprompt/base/host.h"
#include "endprompt/base/text.h"
#include "ops/cuda/runtime.h"

namespace endprompt::ops {

VisibleGpus visible_gpus() {
  VisibleGpus gpus{0, gpu_installed(),
                   "this build has no CUDA kernels; run scripts/setup.sh -DENDPROMPT_CUDA=ON"};
  if constexpr (cuda::kCompiled) {
    gpus.usable = cuda::device_count(gpus.why_none);
    if (gpus.usable > 0 && cuda::describe(0).major < 8) {
      return {0, true, cuda::describe(0).name + " is older than compute capability 8.0"};
    }
  }
  return gpus;
}

DeviceKind choose_device(Auto<DeviceKind> wanted, const VisibleGpus& gpus) {
  if (wanted == DeviceKind::kCpu) return DeviceKind::kCpu;
  if (gpus.usable > 0) return DeviceKind::kCuda;
  if (wanted) throw InputError("device: cuda cannot be used: {}", gpus.why_none);
  if (gpus.installed) {
    throw InputError(
        "device: this machine's GPU cannot be used ({}); set device to cpu to go without",
        gpus.why_none);
  }
  return DeviceKind::kCpu;
}

c10::Device open_device(DeviceKind kind, int index) {
  at::internal::lazy_init_num_threads();
  if (kind == DeviceKind::kCpu) return c10::kCPU;
  if constexpr (cuda::kCompiled) cuda::select(index);
  at::globalContext().setAllowTF32CuBLAS(false);           // Some containers turn it on.
  at::globalContext().setAllowBF16ReductionCuBLAS(false);  // Split products add up in fp32 too.
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)};
}

bool supports(c10::Device device, Precision precision) {
  if constexpr (cuda::kCompiled) {
    if (device.is_cuda() && precision == Precision::kFp8) {
      const cuda::Gpu gpu = cuda::describe(device.index());
      return std::pair(gpu.major, gpu.minor) >= std::pair(8, 9);
    }
  }
  return true;
}

std::string describe_cuda_build() {
  if constexpr (cuda::kCompiled) return cuda::describe_build();
  return "none";
}

std::string describe(c10::Device device) {
  const std::string memory = format_bytes(total_memory_bytes(device));
  if constexpr (cuda::kCompiled) {
    if (device.is_cuda()) {
      const cuda::Gpu gpu = cuda::describe(device.index());
      return std::format("{} (sm_{}{}, {})", gpu.name, gpu.major, gpu.minor, memory);
    }
  }
  return std::format("CPU ({} threads, {}, {})", at::get_num_threads(), at::get_cpu_capability(),
                     memory);
}

std::string identity_of(c10::Device device) {
  if constexpr (cuda::kCompiled) {
    if (device.is_cuda()) return cuda::describe(device.index()).uuid;
  }
  return "";
}

int64_t total_memory_bytes(c10::Device device) {
  if constexpr (cuda::kCompiled) {
    if (device.is_cuda()) return cuda::describe(device.index()).memory_bytes;
  }
  return usable_host_memory();
}

int64_t peak_memory_bytes(c10::Device device) {
  if constexpr (cuda::kCompiled) {
    if (device.is_cuda()) return cuda::peak_allocated_bytes(device.index());
  }
  return peak_host_memory();
}

}  // namespace endprompt::ops
