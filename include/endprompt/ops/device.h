#pragma once

#include <cstdint>
#include <string>

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include "endprompt/config/config.h"

namespace endprompt::ops {

struct VisibleGpus {
  int usable = 0;
  bool installed = false;  ///< The machine has a GPU that the user has not hidden.
  std::string why_none;    ///< Set when `usable` is 0.
};

VisibleGpus visible_gpus();

/// Resolves `auto`. A GPU that is there but unusable is refused: training on the CPU instead would
/// look like a hang.
DeviceKind choose_device(Auto<DeviceKind> wanted, const VisibleGpus& gpus = visible_gpus());

/// Makes GPU `index`, or the CPU, this thread's device.
c10::Device open_device(DeviceKind kind, int index = 0);

/// fp8 needs compute capability 8.9. The CPU emulates it.
bool supports(c10::Device device, Precision precision);

/// Which CUDA the kernels were compiled with, if any.
std::string describe_cuda_build();
std::string describe(c10::Device device);
/// A GPU's UUID as nvidia-smi prints it, whichever number it has here. The CPU has none.
std::string identity_of(c10::Device device);

/// The card's memory, or what this process may use of the machine's.
int64_t total_memory_bytes(c10::Device device);
/// The most held in tensors on a GPU, or resident on the CPU, since the process began.
int64_t peak_memory_bytes(c10::Device device);

constexpr c10::ScalarType dtype_of(Precision precision) {
  return precision == Precision::kFp32 ? c10::kFloat : c10::kBFloat16;
}

}  // namespace endprompt::ops
