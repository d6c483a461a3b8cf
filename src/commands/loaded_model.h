// A model on one device, for `generate` and `eval`.

#pragma once

#include <algorithm>

#include "endprompt/base/text.h"
#include "endprompt/commands/commands.h"
#include "endprompt/infer/engine.h"
#include "endprompt/ops/device.h"
#include "endprompt/ops/self_check.h"
#include "endprompt/plan/inference_memory.h"
#include "endprompt/plan/memory_plan.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {

/// Where a model is to run, and what is left there for KV caches.
struct Placement {
  Placement(const InferenceOptions& options, const hf::Architecture& architecture)
      : model(architecture),
        kind(ops::choose_device(options.device)),
        device(ops::open_device(kind)),
        precision(options.precision.value_or(default_precision(kind))),
        dtype(ops::dtype_of(precision)),
        cache_bytes(Hardware{kind, 1, 1, ops::total_memory_bytes(device)}.usable_bytes() -
                    hf::parameter_count(hf::layout_of(model)) *
                        static_cast<int64_t>(c10::elementSize(dtype))) {}

  void require_room(int64_t tokens, const std::string& origin) const {
    const int64_t needed = inference_bytes(model, tokens, kind, precision);
    if (needed <= cache_bytes) return;
    throw InputError("{}: {} tokens need {} beside the weights, and {} has {} left", origin, tokens,
                     format_bytes(needed), device.str(),
                     format_bytes(std::max<int64_t>(0, cache_bytes)));
  }

  const hf::Architecture& model;
  DeviceKind kind;
  c10::Device device;
  Precision precision;
  c10::ScalarType dtype;
  int64_t cache_bytes;
};

struct LoadedModel {
  LoadedModel(const StoredModel& stored, const Placement& place)
      : decoder(stored.architecture(), place.device),
        parameters(decoder.layout(), *stored.weights(),
                   at::TensorOptions(place.dtype).device(place.device)),
        engine(decoder, parameters, place.dtype) {
    if (place.device.is_cuda()) ops::require_sound_operators(place.device, place.precision);
  }

  Decoder decoder;
  LoadedParameters parameters;
  infer::Engine engine;
};

}  // namespace endprompt
