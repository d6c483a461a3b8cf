#include "ops/cuda/runtime.h"

#include <format>

#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

#include "endprompt/base/driver.h"
#include "ops/cuda/libraries.h"

namespace endprompt::ops::cuda {

namespace {

std::string release_of(int version) {
  return std::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

std::string describe_build() { return release_of(CUDART_VERSION); }

int device_count(std::string& why_none) {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess) return count;
  why_none = error == cudaErrorNoDevice ? "no GPU was found" : cudaGetErrorString(error);
  int driver = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0) {
    why_none = "no GPU driver was found";
  } else if (error == cudaErrorInsufficientDriver) {
    why_none = std::format(
        "the driver is for {}; install driver {} or later, or on a data-centre GPU NVIDIA's "
        "forward-compatibility package cuda-compat-13-2",
        release_of(driver), kOldestDriver);
  }
  return 0;
}

Gpu describe(int index) {
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  std::string uuid = "GPU";
  for (int i = 0; const unsigned char byte : properties.uuid.bytes) {
    uuid += std::format("{}{:02x}", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", byte);
    ++i;
  }
  return {properties.name, static_cast<int64_t>(properties.totalGlobalMem), properties.major,
          properties.minor, uuid};
}

void select(int index) {
  load_libtorch_cuda();
  // With fixed segments, a step's mix of large sizes can strand gigabytes that the plan counts on.
  // Limits that the environment sets for fixed segments, such as max_split_size_mb, would undo
  // that.
  if (const std::string given = c10::CachingAllocator::getAllocatorSettings();
      !given.contains("expandable_segments") && !given.contains("backend")) {
    c10::CachingAllocator::setAllocatorSettings("expandable_segments:True");
  }
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
}

int64_t peak_allocated_bytes(int index) {
  const auto stats =
      c10::cuda::CUDACachingAllocator::getDeviceStats(static_cast<c10::DeviceIndex>(index));
  return stats.allocated_bytes[static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE)]
      .peak;
}

void pin(void* address, size_t bytes) {
  if (const cudaError_t error = cudaHostRegister(address, bytes, cudaHostRegisterMapped);
      error != cudaSuccess) {
    throw std::runtime_error(
        std::format("host memory cannot be pinned: {}", cudaGetErrorString(error)));
  }
}

void unpin(void* address) noexcept {
  synchronize();
  static_cast<void>(cudaHostUnregister(address));
}

void synchronize() noexcept { static_cast<void>(cudaDeviceSynchronize()); }

CUstream_st* current_stream() { return c10::cuda::getCurrentCUDAStream().stream(); }

}  // namespace endprompt::ops::cuda
