#include "endprompt/ops/device.h"

#include <algorithm>
#include <cstdlib>
#include <format>
#include <fstream>
#include <regex>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include "endprompt/base/error.h"
#include "endprompt/base/file.h"
#include "endprompt/base/text.h"
#include "ops/cuda/runtime.h"

namespace endprompt::ops {
namespace {

/// The size after `label` in a /proc file that counts in KiB.
int64_t proc_bytes(const char* file, std::string_view label) {
  std::ifstream stream(file);
  int64_t kibibytes = 0;
  for (std::string word; stream >> word;) {
    if (word == label && stream >> kibibytes) break;
  }
  return kibibytes << 10;
}

/// Containers and batch schedulers cap memory through this process's control group or a parent.
int64_t usable_host_memory() {
  int64_t bytes = proc_bytes("/proc/meminfo", "MemTotal:");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    fs::path group = root;
    for (const fs::path& part : fs::path(line.substr(line.find('/')))) {
      group /= part.relative_path();
      int64_t limit = 0;
      if (std::ifstream(group / (unified ? "memory.max" : "memory.limit_in_bytes")) >> limit) {
        bytes = std::min(bytes, limit);
      }
    }
  }
  return bytes;
}

bool gpu_installed() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  const std::regex card(R"(nvidia\d+)");
  std::error_code unlisted;
  return std::ranges::any_of(fs::directory_iterator("/dev", unlisted), [&](const auto& entry) {
    return std::regex_match(entry.path().filename().string(), card);
  });
}

}  // namespace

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
  return proc_bytes("/proc/self/status", "VmHWM:");
}

}  // namespace endprompt::ops
