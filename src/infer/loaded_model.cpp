#include "endprompt/infer/loaded_model.h"

#include <algorithm>

#include "endprompt/base/text.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/self_check.h"
#include "endprompt/plan/inference_memory.h"
#include "endprompt/plan/memory_plan.h"

namespace endprompt::infer {

Placement::Placement(const hf::Architecture& architecture, c10::Device where,
                     Auto<Precision> wanted)
    : model(architecture),
      device(where),
      kind(device.is_cpu() ? DeviceKind::kCpu : DeviceKind::kCuda),
      precision(wanted.value_or(default_precision(kind))),
      dtype(ops::dtype_of(precision)),
      cache_bytes(Hardware{kind, 1, 1, ops::total_memory_bytes(device)}.usable_bytes() -
                  hf::parameter_count(hf::layout_of(model)) *
                      static_cast<int64_t>(c10::elementSize(dtype))) {}

void Placement::require_room(int64_t tokens, const std::string& origin) const {
  const int64_t needed = inference_bytes(model, tokens, kind, precision);
  if (needed <= cache_bytes) return;
  throw InputError("{}: {} tokens need {} beside the weights, and {} has {} left", origin, tokens,
                   format_bytes(needed), device.str(),
                   format_bytes(std::max<int64_t>(0, cache_bytes)));
}

LoadedModel::LoadedModel(const hf::TensorSource& weights, const Placement& place)
    : decoder(place.model, place.device),
      parameters(decoder.layout(), weights, at::TensorOptions(place.dtype).device(place.device)),
      engine(decoder, parameters, place.dtype) {
  if (place.device.is_cuda()) ops::require_sound_operators(place.device, place.precision);
}

}  // namespace endprompt::infer
