#include "endprompt/plan/run_spec.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "endprompt/plan/stored_run.h"

namespace endprompt {
namespace {

int64_t sequence_length_of(const Config& config, const hf::Architecture& base) {
  constexpr int64_t kLongestDefault = 8192;
  const int64_t target = config.context.target_length;
  const int64_t length =
      config.context.method == Method::kFull
          ? target
          : config.data.sequence_length.value_or(std::min(base.reach(), kLongestDefault));
  if (target < length) {
    throw InputError(
        "context.target_length: {} is shorter than a sample of {} (data.sequence_length)", target,
        length);
  }
  if (const int64_t groups = config.context.attention_groups; 2 * groups > length) {
    throw InputError("context.attention_groups: {} is too many for a sample of {}", groups, length);
  }
  return length;
}

RopeRule rope_rule_of(const Config& config, const hf::Architecture& base) {
  const Config::Context& context = config.context;
  const bool same_window = context.target_length == base.window;
  if (context.method == Method::kSft) {
    if (!same_window) {
      throw InputError("context.target_length: sft keeps the model's window of {}, found {}",
                       base.window, context.target_length);
    }
    if (context.rope.value_or(RopeRule::kNone) != RopeRule::kNone) {
      throw InputError("context.rope: sft keeps the model's RoPE; leave it at auto");
    }
    return RopeRule::kNone;
  }
  if (context.rope) return *context.rope;
  // A new model at its own length has nothing to stretch.
  if (config.train.from_scratch && same_window && !context.factor) return RopeRule::kNone;
  const RopeRule own = hf::rule_of(base.rope);
  return own != RopeRule::kNone ? own : RopeRule::kBanded;
}

/// The stretch that makes the base window reach the target.
double automatic_factor(const hf::Architecture& base, int64_t window, RopeRule rule,
                        int64_t target) {
  if (rule == RopeRule::kNone || rule == RopeRule::kTheta) return 1;
  if (target <= window) {
    throw InputError(
        "context.target_length: {} is within the base model's window of {}; raise it, or set "
        "context.factor",
        target, window);
  }
  double ratio = double(target) / double(window);
  // A config can state a longer window than its YaRN reaches.
  if (base.rope.scaling == hf::Rope::Scaling::kYarn)
    ratio =
        std::max(ratio, double(target) / (base.rope.factor * double(base.rope.original_window)));
  // The paper rounds up. Servers take a yarn model's window to be its factor times the original.
  const bool rounded =
      hf::rule_of(base.rope) == RopeRule::kNone &&
      (rule == RopeRule::kLinear || rule == RopeRule::kNtk || rule == RopeRule::kLlama3);
  return rounded ? std::ceil(ratio) : ratio;
}

hf::Stretch stretch_of(const Config& config, const hf::Architecture& base, int64_t window) {
  const Config::Context& context = config.context;
  const RopeRule rule = rope_rule_of(config, base);
  hf::Stretch stretch{rule,
                      context.factor ? *context.factor
                                     : automatic_factor(base, window, rule, context.target_length),
                      context.rope_theta.value_or(base.rope.theta)};
  const Config::Banded& given = context.banded;
  if (!stretch.banded()) {
    if (!given.any()) return stretch;
    throw InputError("context.banded: has no effect unless context.rope is banded or calibrated");
  }
  const hf::Bands usual = hf::default_bands(base.rope, window, stretch.factor);
  stretch.bands = {given.headroom.value_or(usual.headroom), given.low.value_or(usual.low),
                   given.high.value_or(usual.high), given.gain.value_or(usual.gain)};
  if (stretch.bands.high <= stretch.bands.low) {
    throw InputError("context.banded.high: must be above low, {:g}, found {:g}", stretch.bands.low,
                     stretch.bands.high);
  }
  return stretch;
}

hf::Architecture extended_from(const hf::Architecture& base, int64_t window, int64_t target,
                               const hf::Stretch& stretch) {
  hf::Architecture extended = base;
  extended.rope = hf::extend_rope(base.rope, window, base.head_dim, target, stretch);
  extended.window = extended.stated_window = target;
  extended.sliding_windows.clear();
  return extended;
}

std::string today() { return std::format("{:%F}", std::chrono::system_clock::now()); }

}  // namespace

Budget budget_of(const Config::Train& train) {
  if (train.steps) return StepBudget{*train.steps};
  if (train.tokens) return TokenBudget{*train.tokens};
  return EpochBudget{train.epochs.value_or(1)};
}

RunSpec with_bands(RunSpec spec, const hf::Bands& bands) {
  spec.stretch.bands = bands;
  spec.extended = extended_from(spec.base, spec.base_window, spec.extended.window, spec.stretch);
  spec.awaits_calibration = false;
  return spec;
}

RunSpec resolve_run(const Config& wanted, const hf::Architecture& base,
                    const std::optional<RunRecord>& stored, const fs::path& default_cache) {
  const Config config = stored ? resumed_config(wanted, *stored) : wanted;
  const int64_t length = sequence_length_of(config, base);
  // Only a run in format 1 has stored none, and it began by stretching the advertised window.
  const int64_t window = config.context.base_window.value_or(stored ? base.window : base.reach());
  const hf::Stretch stretch = stretch_of(config, base, window);
  hf::Architecture extended = extended_from(base, window, config.context.target_length, stretch);
  // Short samples under an unchanged RoPE teach a model nothing about doing without.
  if (config.context.method == Method::kSft && length <= base.reach())
    extended.sliding_windows = base.sliding_windows;
  const Budget budget = budget_of(config.train);
  const CorpusSpec corpus{config.data, config.data.files,
                          config.data.cache_dir.value_or(default_cache),
                          config.data.waves.value_or(!std::holds_alternative<EpochBudget>(budget))};
  return {
      .model = config.model,
      .output = config.output,
      .base = base,
      .base_window = window,
      .stretch = stretch,
      .extended = extended,
      .awaits_calibration = stretch.rule == RopeRule::kCalibrated && !config.context.banded.all(),
      .from_scratch = config.train.from_scratch,
      .trainable = hf::Trainable::of(config),
      .data = {config.seed, corpus, config.data.weights.value_or(std::vector<double>()), length,
               config.context, config.data.chat_date.value_or(today())},
      .optimizer = config.train,
      .budget = budget,
      .probes = config.eval,
      .eval_files = config.eval.files.value_or(std::vector<std::string>()),
      .checkpoint = config.checkpoint};
}

}  // namespace endprompt
