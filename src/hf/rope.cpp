#include "endprompt/hf/rope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "hf/fields.h"

namespace endprompt::hf {
namespace {

using Scaling = Rope::Scaling;

struct ScalingType {
  const char* name;
  Scaling scaling;
  RopeRule rule;
};

constexpr std::array<ScalingType, 4> kTypes{{{"default", Scaling::kNone, RopeRule::kNone},
                                             {"linear", Scaling::kLinear, RopeRule::kLinear},
                                             {"yarn", Scaling::kYarn, RopeRule::kYarn},
                                             {"llama3", Scaling::kLlama3, RopeRule::kLlama3}}};

constexpr const char* kQueryGainKey = "endprompt_query_gain";

const ScalingType& type_of(const Rope& rope) {
  return *std::ranges::find(kTypes, rope.scaling, &ScalingType::scaling);
}

double yarn_gain(double factor, double strength = 1) {
  return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

}  // namespace

double Rope::gain() const {
  return scaling == Scaling::kYarn ? attention_factor.value_or(yarn_gain(factor)) : 1;
}

namespace {

/// The RoPE that the block under `key` describes, with what it leaves to the top level.
Rope read_rope_block(const Json& config, const char* key, int64_t window,
                     const std::string& origin) {
  const Fields top(config, origin);
  const Json block = config.value(key, Json());
  if (!block.is_object() && !block.is_null()) top.refuse(key, "an object");
  if (std::ranges::any_of(block, &Json::is_object)) top.refuse(key, "one RoPE for all blocks");
  const Fields fields(block, origin);
  for (const Fields& place : {top, fields}) {
    if (place.get("partial_rotary_factor", 1.0) != 1) place.refuse("partial_rotary_factor", "1");
  }

  Rope rope;
  rope.theta = fields.get("rope_theta", top.get("rope_theta", rope.theta));
  const auto name = fields.get("rope_type", fields.get<std::string>("type", "default"));
  const auto* type = std::ranges::find(kTypes, name, &ScalingType::name);
  if (type == kTypes.end()) {
    throw InputError("{}: RoPE type {} is not supported (default, linear, yarn and llama3 are)",
                     origin, excerpt(name));
  }
  rope.scaling = type->scaling;
  if (fields.get("type", name) != name) fields.refuse("type", "the same as rope_type");
  if (rope.scaling == Scaling::kNone) {
    if (fields.get("factor", 1.0) != 1) fields.refuse("rope_type", "the type that factor is for");
    return rope;
  }
  rope.factor = fields.require<double>("factor");
  if (rope.scaling == Scaling::kLinear) return rope;
  // transformers 5 prefers one at the top level, which 4 does not see.
  const char* original = "original_max_position_embeddings";
  rope.original_window = fields.get(original, top.get(original, window));
  if (top.get(original, rope.original_window) != rope.original_window)
    top.refuse(original, std::format("the same as in {}", key));

  if (rope.scaling == Scaling::kLlama3) {
    rope.low_freq_factor = fields.require<double>("low_freq_factor");
    rope.high_freq_factor = fields.require<double>("high_freq_factor");
    if (rope.high_freq_factor < rope.low_freq_factor) {
      fields.refuse("high_freq_factor", "at least low_freq_factor");
    }
    rope.query_gain = top.find<double>(kQueryGainKey);
    return rope;
  }
  rope.beta_slow = fields.get("beta_slow", rope.beta_slow);
  rope.beta_fast = fields.get("beta_fast", rope.beta_fast);
  rope.truncate = fields.get("truncate", rope.truncate);
  rope.attention_factor = fields.find<double>("attention_factor");
  const auto strength = fields.find<double>("mscale");
  const auto divisor = fields.find<double>("mscale_all_dim");
  if (!rope.attention_factor && strength && divisor) {
    rope.attention_factor = yarn_gain(rope.factor, *strength) / yarn_gain(rope.factor, *divisor);
  }
  return rope;
}

}  // namespace

Rope read_rope(const Json& config, int64_t window, const std::string& origin) {
  const auto has = [&](const char* key) { return !config.value(key, Json()).empty(); };
  const Rope newer = read_rope_block(config, "rope_parameters", window, origin);
  if (!has("rope_scaling")) return newer;
  // transformers would drop all of rope_parameters without a word, its theta included.
  const Rope older = read_rope_block(config, "rope_scaling", window, origin);
  if (has("rope_parameters") &&
      (newer.theta != older.theta || (newer.scaling != Scaling::kNone && newer != older))) {
    throw InputError("{}: rope_scaling gives ({}) and rope_parameters ({}); merge them into one",
                     origin, describe(older), describe(newer));
  }
  return older;
}

void write_rope(const Rope& rope, Json& config) {
  config.erase("rope_parameters");
  config["rope_theta"] = rope.theta;
  Json& block = config["rope_scaling"] = nullptr;
  if (rope.scaling == Scaling::kNone) return;
  block = {
      {"type", type_of(rope).name}, {"rope_type", type_of(rope).name}, {"factor", rope.factor}};
  if (rope.scaling == Scaling::kLinear) return;
  block["original_max_position_embeddings"] = rope.original_window;
  if (rope.scaling == Scaling::kLlama3) {
    block["low_freq_factor"] = rope.low_freq_factor;
    block["high_freq_factor"] = rope.high_freq_factor;
    if (rope.query_gain) config[kQueryGainKey] = *rope.query_gain;
    return;
  }
  const Rope usual;
  if (rope.beta_slow != usual.beta_slow) block["beta_slow"] = rope.beta_slow;
  if (rope.beta_fast != usual.beta_fast) block["beta_fast"] = rope.beta_fast;
  if (rope.truncate != usual.truncate) block["truncate"] = rope.truncate;
  if (rope.attention_factor) block["attention_factor"] = *rope.attention_factor;
}

std::string describe(const Rope& rope) {
  if (rope.scaling == Scaling::kNone) return std::format("unscaled, theta {:.0f}", rope.theta);
  std::string text =
      std::format("{} x{:g}, theta {:.0f}", type_of(rope).name, rope.factor, rope.theta);
  if (!rope.query_gain) return text;
  return std::format("{}, bands {:g} to {:g}, query gain {:.3g}", text, rope.low_freq_factor,
                     rope.high_freq_factor, *rope.query_gain);
}

std::string describe(const Bands& bands) {
  return std::format("headroom {:.3g}, bands {:.3g} to {:.3g}, gain {:.3g}", bands.headroom,
                     bands.low, bands.high, bands.gain);
}

RopeRule rule_of(const Rope& rope) {
  return rope.query_gain ? RopeRule::kBanded : type_of(rope).rule;
}

Bands default_bands(const Rope& base, int64_t base_window, double factor) {
  const auto gain = [](double stretch) { return std::pow(yarn_gain(stretch), 2); };
  if (base.scaling != Scaling::kLlama3) {
    // The bands are fixed in tokens, over the windows that they were measured on.
    const double scale = std::clamp(double(base_window) / 2048, 1.0, 4.0);
    return {.headroom = std::min(1.4, factor),
            .low = 5.5 * scale,
            .high = 24 * scale,
            .gain = gain(factor)};
  }
  // It has its headroom, its bands and the gain for its own stretch already.
  const double before = double(base_window) / double(base.original_window);
  return {1, base.low_freq_factor, base.high_freq_factor, gain(before * factor) / gain(before)};
}

Rope extend_rope(const Rope& base, int64_t base_window, int64_t head_dim, int64_t target_length,
                 const Stretch& stretch) {
  const bool scaled = base.scaling != Scaling::kNone;
  const RopeRule rule = stretch.banded() ? RopeRule::kLlama3 : stretch.rule;
  if (scaled && rule != RopeRule::kNone && rule != type_of(base).rule) {
    throw InputError(
        "context.rope: the base model already has {} scaling, and two types cannot be stacked "
        "portably; use auto",
        type_of(base).name);
  }

  Rope rope = base;
  rope.theta = stretch.theta;
  if (rule == RopeRule::kNone || rule == RopeRule::kTheta) {
    if (stretch.factor != 1)
      throw InputError("context.factor: has no effect under context.rope: none or theta");
    return rope;
  }
  if (rule == RopeRule::kNtk) {
    // Dynamic NTK at half the stretch, fixed at the value it takes at the target length.
    const double strength = std::ceil(stretch.factor / 2);
    const double reach = std::max(1.0, double(target_length) / double(base_window));
    rope.theta *=
        std::pow(strength * reach - strength + 1, double(head_dim) / double(head_dim - 2));
    return rope;
  }
  rope.scaling = std::ranges::find(kTypes, rule, &ScalingType::rule)->scaling;
  rope.factor *= stretch.factor;
  if (!scaled && rule != RopeRule::kLinear) rope.original_window = base_window;
  if (stretch.banded()) {
    rope.factor *= stretch.bands.headroom;
    rope.low_freq_factor = stretch.bands.low;
    rope.high_freq_factor = stretch.bands.high;
    rope.query_gain = base.query_gain.value_or(1) * stretch.bands.gain;
  }
  return rope;
}

}  // namespace endprompt::hf
