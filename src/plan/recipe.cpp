#include "endprompt/plan/recipe.h"

#include <cmath>
#include <numeric>

#include "endprompt/hf/layout.h"

namespace endprompt {
namespace {

/// Adam moves every weight by about the rate, so that goes with the size of the weights.
double distillation_rate(const hf::Layout& layout, const hf::TensorSource& weights) {
  constexpr double kOfTheWeights = 2e-3;
  const hf::Slot& slot = *layout[layout.size() / 2].find("o_proj.weight");
  double squares = 0;
  weights.stream(slot.name, {0, slot.range.size()}, [&](int64_t, std::span<const float> values) {
    squares += std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0);
  });
  return std::stod(
      std::format("{:.1e}", kOfTheWeights * std::sqrt(squares / double(slot.range.size()))));
}

/// docs/study.md has the reasons.
std::map<std::string, Json> recommended(const Config& config, const StoredModel& base) {
  constexpr int64_t kParametersPerToken = 500;
  constexpr int64_t kFewestSteps = 16;
  constexpr int64_t kTokensPerRepeat = 170;
  const hf::Layout layout = hf::layout_of(base.architecture());
  const int64_t parameters = hf::parameter_count(layout);
  const int64_t length = std::min<int64_t>(base.architecture().reach() / 2, 4096);
  const int64_t batch = parameters < 1'000'000'000 ? 4 : 8;

  std::map<std::string, Json> settings{
      {"context.method", "interleaved"}, {"data.sequence_length", length},
      {"train.objective", "distill"},    {"train.batch_size", batch},
      {"train.warmup_steps", 4},         {"train.schedule", "linear"}};
  settings["context.interleaved.plain"] = 0.2;
  settings["context.interleaved.repeats"] =
      std::max<int64_t>(1, config.data.sequence_length.value_or(length) / kTokensPerRepeat);
  if (config.lora.rank == 0) settings["train.parameters"] = "attention";
  if (!names_a_budget(config)) {
    settings["train.epochs"] = nullptr;
    settings["train.steps"] =
        std::max(kFewestSteps, parameters / kParametersPerToken / (batch * length));
  }
  if (config.defaults.contains("train.learning_rate") && base.has_weights())
    settings["train.learning_rate"] = distillation_rate(layout, *base.weights());
  return settings;
}

}  // namespace

Config completed_for(const Config& config, const StoredModel& base) {
  // The recipe's parts go together, so another method or objective gets none of them.
  const auto kept = [&](const char* key, bool same) {
    return same || config.defaults.contains(key);
  };
  const bool applies = config.train.recipe == Recipe::kRecommended && !config.train.from_scratch &&
                       kept("context.method", config.context.method == Method::kInterleaved) &&
                       kept("train.objective", config.train.objective == Objective::kDistill);
  Config result = applies ? with_defaults(config, recommended(config, base)) : config;
  if (const auto multiple = std::exchange(result.context.target_multiple, std::nullopt)) {
    const int64_t window = config.context.base_window.value_or(base.architecture().reach());
    result.context.target_length =
        parse_length(std::format("{:.0f}", *multiple * double(window)), "context.target_length");
  }
  return result;
}

std::vector<std::string> recipe_choices(const Config& given, const Config& completed) {
  std::vector<std::string> choices;
  for (const auto& [key, value] : completed.defaults) {
    if (value != given.defaults.at(key) && value != "null")
      choices.push_back(std::format("{}: {}", key, value));
  }
  return choices;
}

}  // namespace endprompt
