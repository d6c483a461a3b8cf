#include "ops/cuda/runtime.h"

#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/core.h>

#include "endprompt/base/process.h"

namespace endprompt::ops::cuda {

std::string describe_build() {
  return fmt::format("CUDA {}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

int device_count(std::string& why_none) {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess) return count;
  why_none = cudaGetErrorString(error);
  return 0;
}

Gpu describe(int index) {
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  return {properties.name, static_cast<int64_t>(properties.totalGlobalMem), properties.major,
          properties.minor};
}

void select(int index) {
  // With fixed segments, a step's mix of large sizes can strand gigabytes that the plan counts on.
  if (!environment("PYTORCH_ALLOC_CONF") && !environment("PYTORCH_CUDA_ALLOC_CONF")) {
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

void synchronize() noexcept { static_cast<void>(cudaDeviceSynchronize()); }

CUstream_st* current_stream() { return c10::cuda::getCurrentCUDAStream().stream(); }

}  // namespace endprompt::ops::cuda
