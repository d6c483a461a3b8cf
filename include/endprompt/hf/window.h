#pragma once

#include <filesystem>
#include <vector>

#include "endprompt/hf/rope.h"

namespace endprompt::hf {

/// In the config.json of a YaRN export, it says that max_position_embeddings is the window.
inline constexpr const char* kWindowIsExactKey = "endprompt_exact_window";

/// What config.json says about positions, once its fields are reconciled.
struct Positions {
  int64_t window = 0;  ///< The longest sequence that the model is meant to read.
  Rope rope;
  int64_t stated_window = 0;  ///< max_position_embeddings, which scaling can leave out of date.
  /// How many tokens each block attends to, or 0 for all. It is empty if no block has a limit.
  std::vector<int64_t> sliding_windows;
};

/// It takes any type of model, so that the benchmark drivers can ask too.
Positions read_positions(const Json& config, const std::string& origin);

}  // namespace endprompt::hf
