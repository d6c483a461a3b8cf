// What the commands ask about this machine's GPUs, which takes LibTorch.

#include <algorithm>

#include "endprompt/commands/commands.h"
#include "endprompt/ops/device.h"

namespace endprompt {

int default_ranks(const Config& config) {
  return config.device == DeviceKind::kCpu ? 1 : std::max(1, ops::visible_gpus().usable);
}

void dry_run(const Config& given, const Hypothesis& hypothesis, std::ostream& out) {
  std::optional<Gpus> gpus;
  if (!hypothesis.gpu_gibibytes && ops::choose_device(given.device) == DeviceKind::kCuda) {
    const c10::Device first(c10::kCUDA, 0);
    gpus = {default_ranks(given), ops::total_memory_bytes(first),
            ops::supports(first, Precision::kFp8)};
  }
  print_plan(given, hypothesis, gpus, out);
}

}  // namespace endprompt
