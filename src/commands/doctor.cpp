#include <ostream>

#include <ATen/Context.h>
#include <torch/version.h>

#include "endprompt/commands/commands.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/self_check.h"
#include "endprompt/version.h"

namespace endprompt {
namespace {

bool check_operators(c10::Device device, std::ostream& out) {
  bool sound = true;
  for (const Precision precision : {Precision::kFp32, Precision::kBf16, Precision::kFp8}) {
    if (!ops::supports(device, precision)) continue;
    std::print(out, "\n{} in {}: error against the reference\n", device.str(), name_of(precision));
    const auto round = ops::compare_with_references(device, precision, ops::kCheckShapes[0]);
    const auto odd = ops::compare_with_references(device, precision, ops::kCheckShapes[1]);
    // A CPU has no waves of blocks.
    const auto many = device.is_cpu()
                          ? odd
                          : ops::compare_with_references(device, precision, ops::kCheckShapes[2]);
    for (size_t i = 0; i < round.size(); ++i) {
      const bool passed = round[i].passed() && odd[i].passed() && many[i].passed();
      std::print(out, "  {:<27}round sizes {:.1e}  other sizes {:.1e}  limit {:.1e}  {}\n",
                 round[i].op, round[i].error, std::max(odd[i].error, many[i].error),
                 round[i].tolerance, passed ? "ok" : "FAILED");
      sound = sound && passed;
    }
  }
  return sound;
}

}  // namespace

bool doctor(std::ostream& out) {
  const ops::VisibleGpus gpus = ops::visible_gpus();
  std::print(out, "endprompt {}\nLibTorch {}\nCUDA kernels: {}\n", kVersion, TORCH_VERSION,
             ops::describe_cuda_build());
  std::vector<c10::Device> devices{ops::open_device(DeviceKind::kCpu)};
  for (int index = 0; index < gpus.usable; ++index) devices.emplace_back(c10::kCUDA, index);
  for (const c10::Device device : devices)
    std::print(out, "{}: {}\n", device.str(), ops::describe(device));
  if (gpus.usable == 0) {
    std::print(out, "cuda: {}\n", gpus.why_none);
  } else {
    ops::open_device(DeviceKind::kCuda);
    std::print(out, "cuDNN {}\n", at::detail::getCUDAHooks().versionCuDNN());
  }

  bool sound = gpus.usable > 0 || !gpus.installed;
  for (const c10::Device device : devices) {
    if (device.is_cuda()) ops::open_device(DeviceKind::kCuda, device.index());
    sound = check_operators(device, out) && sound;
  }
  return sound;
}

}  // namespace endprompt
