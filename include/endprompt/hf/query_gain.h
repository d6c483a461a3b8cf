#pragma once

#include "endprompt/hf/architecture.h"
#include "endprompt/hf/tensor_source.h"

namespace endprompt::hf {

/// A model's weights, changed so that attention's logits are `gain` times as large. Servers
/// disagree about a gain in config.json, but all of them read weights.
class WithQueryGain : public TensorSource {
 public:
  WithQueryGain(const TensorSource& base, const Architecture& model, double gain)
      : base_(base),
        // A norm of the queries would undo a gain that came before it.
        module_(model.qk_norm ? ".q_norm." : ".q_proj."),
        gain_(static_cast<float>(gain)) {}

  void read(const std::string& name, int64_t first, std::span<float> out) const override {
    base_.read(name, first, out);
    if (!name.contains(module_)) return;
    for (float& value : out) value *= gain_;
  }

 private:
  const TensorSource& base_;
  const char* module_;
  float gain_;
};

}  // namespace endprompt::hf
