#include <ATen/Context.h>
#include <spdlog/spdlog.h>

#include "endprompt/base/error.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/self_check.h"
#include "ops/library_attention.h"

namespace endprompt::ops {
namespace {

void require_all(c10::Device device, Precision precision, const std::optional<RunShape>& run) {
  if (precision == Precision::kFp8) require_all(device, Precision::kBf16, run);
  std::vector<Comparison> checks;
  for (const CheckShape& shape : kCheckShapes)
    checks.append_range(compare_with_references(device, precision, shape));
  if (run && precision != Precision::kFp8)
    checks.append_range(compare_at_full_size(device, precision, *run));
  for (const Comparison& check : checks) require_agreement(check, device);
}

}  // namespace

void require_sound_operators(c10::Device device, Precision precision,
                             const std::optional<RunShape>& run) {
  try {
    require_all(device, precision, run);
  } catch (const std::exception& error) {
    // If the fault is not cuDNN's, it shows again.
    at::globalContext().setSDPUseCuDNN(false);
    require_all(device, precision, run);
    spdlog::warn("cuDNN's attention is not used: {}", first_line_of(error));
  }
  if (!run) return;
  const auto heads = [&](int64_t count) {
    return empty({1, run->length, count, run->head_dim},
                 at::TensorOptions(dtype_of(precision)).device(device));
  };
  spdlog::info("the operators agree with their references; attention is {}",
               training_kernel({heads(run->heads), heads(run->kv_heads), heads(run->kv_heads)},
                               Mask::kCausal)
                   .name);
}

}  // namespace endprompt::ops
