#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "endprompt/hf/lora.h"
#include "endprompt/hf/safetensors.h"

namespace endprompt::hf {

inline constexpr const char* kAdapterConfig = "adapter_config.json";
inline constexpr const char* kAdapterWeights = "adapter_model.safetensors";

/// A LoRA adapter as peft saves it.
class PeftAdapter {
 public:
  /// Reads the config, and refuses a variant that is more than W + scale B A.
  explicit PeftAdapter(const fs::path& folder);

  /// The path or hub id of the model that it was trained on.
  std::string base() const;
  /// Whether it changes the embedding or the head, which can then no longer be one matrix.
  bool unties() const;
  /// `weights`, with the adapter merged in. A tensor that fits nothing in `layout` is refused.
  std::unique_ptr<TensorSource> apply(std::unique_ptr<TensorSource> weights,
                                      const Layout& layout) const;

 private:
  double scale(const std::string& module, int64_t rank) const;

  fs::path folder_;
  std::string origin_;
  Json config_;
};

}  // namespace endprompt::hf
