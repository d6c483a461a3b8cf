#pragma once

#include <cstdint>
#include <optional>

#include "endprompt/base/json.h"
#include "endprompt/config/config.h"

namespace endprompt::hf {

/// A rotary position embedding, as config.json describes it.
struct Rope {
  enum class Scaling : uint8_t { kNone, kLinear, kYarn, kLlama3 };

  double theta = 10000;
  Scaling scaling = Scaling::kNone;
  double factor = 1;
  int64_t original_window = 0;  ///< yarn and llama3

  // llama3: pairs that turn fewer than `low` times in the original window are interpolated, and
  // those that turn more than `high` times are kept.
  double low_freq_factor = 1;
  double high_freq_factor = 4;

  // yarn: the same two bounds, and a gain on queries and keys.
  double beta_slow = 1;
  double beta_fast = 32;
  bool truncate = true;
  std::optional<double> attention_factor;

  /// Only a banded RoPE has it: what attention's logits have been multiplied by, over all
  /// extensions. It is already in the weights, so nobody who serves the model need know.
  std::optional<double> query_gain;

  /// What cosines and sines are multiplied by.
  double gain() const;

  friend bool operator==(const Rope&, const Rope&) = default;
};

/// Reads any spelling that transformers 4 or 5 has written. `origin` names the file in errors.
Rope read_rope(const Json& config, int64_t window, const std::string& origin);

/// Writes the one spelling that transformers 4 and 5, vLLM and llama.cpp all read.
void write_rope(const Rope& rope, Json& config);

/// "linear x8, theta 500000".
std::string describe(const Rope& rope);

/// The rule under which a scaled RoPE keeps its own type, or kNone for one that is not scaled.
RopeRule rule_of(const Rope& rope);

/// Banded RoPE's four numbers; see `context.banded`.
struct Bands {
  double headroom = 1;
  double low = 1;
  double high = 4;
  double gain = 1;

  friend bool operator==(const Bands&, const Bands&) = default;
};

/// What `banded` means for a stretch by `factor`.
Bands default_bands(const Rope& base, int64_t base_window, double factor);

/// "headroom 2, bands 4 to 64, gain 1.3".
std::string describe(const Bands& bands);

/// How a base model's RoPE is changed.
struct Stretch {
  RopeRule rule = RopeRule::kNone;
  double factor = 1;
  double theta = 0;  ///< The base's own, but for kTheta.
  Bands bands = {};  ///< Only `banded()` rules use them; under the others the gain is 1.

  bool banded() const { return rule == RopeRule::kBanded || rule == RopeRule::kCalibrated; }
};

Rope extend_rope(const Rope& base, int64_t base_window, int64_t head_dim, int64_t target_length,
                 const Stretch& stretch);

}  // namespace endprompt::hf
