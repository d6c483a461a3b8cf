#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "endprompt/hf/window.h"

namespace endprompt::hf {

/// What config.json says about a LLaMA-family decoder.
struct Architecture {
  int64_t vocab_size = 0;
  int64_t hidden_size = 0;
  int64_t intermediate_size = 0;
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  double norm_epsilon = 0;
  double initializer_range = 0;
  bool tied_embeddings = false;
  bool qkv_bias = false;  ///< Qwen2
  bool qk_norm = false;   ///< Qwen3

  // As in `Positions`.
  int64_t window = 0;
  Rope rope;
  int64_t stated_window = 0;
  std::vector<int64_t> sliding_windows;

  /// How many tokens the model has learned to attend to at once.
  int64_t reach() const {
    const int64_t shortest = sliding_windows.empty() ? 0 : std::ranges::min(sliding_windows);
    return shortest > 0 ? std::min(shortest, window) : window;
  }

  int64_t qkv_width() const { return (heads + 2 * kv_heads) * head_dim; }
};

/// Reads `folder`/config.json, and refuses anything that the decoder would not compute exactly.
Architecture read_architecture(const std::filesystem::path& folder);

/// Every `eos_token_id` in config.json and generation_config.json.
std::vector<int32_t> read_eos_ids(const std::filesystem::path& folder);

}  // namespace endprompt::hf
