#pragma once

#include "endprompt/commands/commands.h"
#include "endprompt/infer/loaded_model.h"
#include "endprompt/ops/device.h"

namespace endprompt {

inline infer::Placement placement_for(const InferenceOptions& options,
                                      const hf::Architecture& model) {
  return {model, ops::open_device(ops::choose_device(options.device)), options.precision};
}

}  // namespace endprompt
