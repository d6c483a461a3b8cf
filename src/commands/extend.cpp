#include <cmath>
#include <numeric>

#include <spdlog/spdlog.h>

#include "commands/model_card.h"
#include "commands/placement.h"
#include "endprompt/eval/calibration.h"
#include "endprompt/eval/comparison.h"
#include "endprompt/eval/own_text.h"
#include "endprompt/eval/probe_text.h"
#include "endprompt/hf/query_gain.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

constexpr double kGoodShare = 0.9;

/// What a run of no steps would resolve to.
RunSpec untrained_spec(const ExtendOptions& options, const hf::Architecture& base) {
  const int64_t target = parse_target(options.target, base.window, "--target");
  if (target <= base.window) {
    throw InputError("--target: {} is within the model's window of {}", target, base.window);
  }
  using enum hf::Rope::Scaling;
  const bool has_bands = base.rope.scaling == kNone || base.rope.scaling == kLlama3;
  const std::string rope = !options.rope.empty() ? options.rope : has_bands ? "calibrated" : "auto";
  const Json settings = {{"model", options.model},
                         {"output", options.out},
                         {"seed", options.seed},
                         {"data", {{"files", "none"}}},
                         {"context", {{"target_length", target}, {"rope", rope}}}};
  return resolve_run(config_from_json(settings, "extend"), base, {}, default_cache_folder());
}

/// Adam moves every weight by about the rate, so that goes with the size of the weights.
double distillation_rate(const hf::Architecture& model, const hf::TensorSource& weights) {
  constexpr double kOfTheWeights = 2e-3;
  const hf::Layout layout = hf::layout_of(model);
  const hf::Slot& slot = *layout[Decoder::unit_of_block(model.blocks / 2)].find("o_proj.weight");
  double squares = 0;
  weights.stream(slot.name, {0, slot.range.size()}, [&](int64_t, std::span<const float> values) {
    squares += std::transform_reduce(values.begin(), values.end(), values.begin(), 0.0);
  });
  return kOfTheWeights * std::sqrt(squares / double(slot.range.size()));
}

std::string training_command(const ExtendOptions& options, const RunSpec& spec, double rate) {
  const auto set = [](std::string_view key, const std::string& value) {
    return " --set " + shell_word(std::format("{}={}", key, value));
  };
  const auto& [headroom, low, high, gain] = spec.stretch.bands;
  const std::string rope =
      !spec.stretch.banded()
          ? ""
          : set("context.rope", "banded") +
                set("context.banded",
                    std::format("{{headroom: {:.3g}, low: {:.3g}, high: {:.3g}, gain: {:.3g}}}",
                                headroom, low, high, gain));
  return "endprompt train --config distill.yaml" + set("model", options.model) +
         set("context.target_length", std::to_string(spec.extended.window)) + rope +
         set("data.files", options.data.empty() ? "YOUR_TEXT" : Json(options.data).dump()) +
         (options.text_field == "text" ? "" : set("data.text_field", options.text_field)) +
         set("data.sequence_length",
             std::to_string(std::min<int64_t>(spec.base.reach() / 2, 8192))) +
         set("train.learning_rate", std::format("{:.0e}", rate));
}

}  // namespace

void extend(const ExtendOptions& options, std::ostream& out) {
  const StoredModel stored(options.model);
  RunSpec spec = untrained_spec(options, stored.architecture());
  const int64_t target = spec.extended.window;
  const infer::Placement place = placement_for(options, spec.base);
  place.require_room(target, "--target");
  static_cast<void>(StagedFolder(options.out));  // A folder in the way is refused before the work.
  const Tokenizer tokenizer = stored.tokenizer();
  const auto weights = stored.weights();

  eval::Probe probe{.lengths = {target},
                    .depths = 5,
                    .samples = options.samples,
                    .short_length = std::min<int64_t>(512, spec.base.reach()),
                    .seed = options.seed,
                    .by_position = false};
  if (!options.data.empty()) {
    probe.text =
        eval::read_probe_text(options.data, options.text_field, default_cache_folder(), tokenizer,
                              spec.base.vocab_size, 2 * eval::calibration_tokens(spec));
  }
  const eval::Baseline baseline = [&] {
    const infer::LoadedModel base(*weights, place);
    if (probe.text.empty())
      probe.text = eval::own_text(base.engine, tokenizer, 2 * target, options.seed);
    // The report is on text that the search has not seen.
    const Tokens searched(probe.text.begin() + std::ssize(probe.text) / 2, probe.text.end());
    probe.text.resize(probe.text.size() - searched.size());
    if (probe.text.size() < 2) throw InputError("--data: there is too little text to measure on");
    if (spec.awaits_calibration)
      spec = with_bands(spec, eval::calibrate(spec, {}, base.engine, tokenizer, searched));
    spdlog::info("measuring the base");
    return eval::Baseline(probe, base.engine, tokenizer);
  }();

  const hf::ModelFolder files = stored.folder();
  const ModelCard card{options.model,
                       files.revision,
                       target,
                       "Made with `endprompt extend`, which changes the RoPE and trains nothing.",
                       {{"rope", describe(spec.extended.rope)}, {"seed", options.seed}}};
  hf::export_model(files.path, spec.extended,
                   hf::WithQueryGain(*weights, spec.base, spec.stretch.bands.gain),
                   {.model_card = card.text(options.out)}, options.out);
  spdlog::info("exported {} with RoPE {}; measuring it", options.out, describe(spec.extended.rope));
  const StoredModel exported(options.out);
  const eval::Comparison comparison = baseline.compare(
      infer::LoadedModel(*exported.weights(), placement_for(options, exported.architecture()))
          .engine);

  const auto share = comparison.share();
  const bool poor = share && share->value < kGoodShare;
  if (!share)
    spdlog::warn(
        "the base finds nothing in its own window, so nothing shows that the new one works");
  const std::string next =
      poor ? training_command(options, spec, distillation_rate(spec.base, *weights))
           : serve_command(options.out, target);
  if (options.json) {
    Json document = to_json(comparison);
    document.update({{"rope", describe(spec.extended.rope)}, {"next", next}});
    out << document.dump() << '\n';
  } else {
    out << to_table(comparison)
        << (poor ? "\nThat share is poor: RoPE alone does not reach this far. Train next:\n"
                 : "\nTo serve it:\n")
        << next << '\n';
  }
}

}  // namespace endprompt
