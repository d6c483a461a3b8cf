#include <cmath>
#include <numeric>

#include <spdlog/spdlog.h>

#include "commands/comparing.h"
#include "commands/model_card.h"
#include "commands/placement.h"
#include "endprompt/base/text.h"
#include "endprompt/eval/calibration.h"
#include "endprompt/eval/comparison.h"
#include "endprompt/eval/own_text.h"
#include "endprompt/eval/probe_text.h"
#include "endprompt/hf/query_gain.h"
#include "endprompt/plan/recipe.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

constexpr double kGoodShare = 0.9;

/// What a run of no steps would resolve to.
RunSpec untrained_spec(const ExtendOptions& options, const StoredModel& stored) {
  const hf::Architecture& base = stored.architecture();
  using enum hf::Rope::Scaling;
  const bool has_bands = base.rope.scaling == kNone || base.rope.scaling == kLlama3;
  const std::string rope = !options.rope.empty() ? options.rope : has_bands ? "calibrated" : "auto";
  const Json settings = {{"model", options.model},
                         {"output", options.out},
                         {"seed", options.seed},
                         {"data", {{"files", "none"}}},
                         {"context", {{"target_length", options.target}, {"rope", rope}}}};
  const Config config = completed_for(config_from_json(settings, "--target"), stored);
  if (const int64_t target = config.context.target_length; target <= base.reach())
    throw InputError("--target: {} is within the model's window of {}", target, base.reach());
  return resolve_run(config, base, {}, default_cache_folder());
}

std::string training_command(const ExtendOptions& options, const RunSpec& spec) {
  std::vector<std::string> words{"endprompt", "train", "--model", options.model};
  for (const std::string& entry :
       options.data.empty() ? std::vector<std::string>{"YOUR_TEXT"} : options.data)
    words.append_range(std::array<std::string, 2>{"--data", entry});
  words.insert(words.end(),
               {"--target", std::to_string(spec.extended.window), "--out", "runs/distill"});
  if (options.text_field != "text")
    words.insert(words.end(), {"--set", "data.text_field=" + options.text_field});
  if (const auto& [headroom, low, high, gain] = spec.stretch.bands; spec.stretch.banded()) {
    words.insert(words.end(),
                 {"--set", std::format("context={{rope: banded, banded: {{headroom: {:.3g}, low: "
                                       "{:.3g}, high: {:.3g}, gain: {:.3g}}}}}",
                                       headroom, low, high, gain)});
  }
  return join(words | std::views::transform(shell_word), " ");
}

}  // namespace

void extend(const ExtendOptions& options, std::ostream& out) {
  const StoredModel stored(options.model);
  RunSpec spec = untrained_spec(options, stored);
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
                    .by_position = false,
                    .frame = eval::frame_for(tokenizer, stored.stop_tokens(tokenizer))};
  if (!options.data.empty()) {
    probe.sources = eval::read_probe_text(
        {{.text_field = options.text_field}, options.data, default_cache_folder()}, tokenizer,
        spec.base.vocab_size, 2, eval::calibration_tokens(spec));
  }
  const eval::Baseline baseline = [&] {
    const infer::LoadedModel base(*weights, place);
    if (probe.sources.empty())
      probe.sources = {eval::own_text(base.engine, tokenizer, 2 * target, options.seed)};
    // The report is on text that the search has not seen.
    Tokens searched;
    for (Tokens& source : probe.sources) {
      searched.append_range(source | std::views::drop(source.size() / 2));
      source.resize(source.size() / 2);
    }
    if (spec.awaits_calibration)
      spec = with_bands(spec,
                        eval::calibrate(spec, {}, base.engine, tokenizer, probe.frame, searched));
    spdlog::info("measuring the base");
    return eval::Baseline(probe, base.engine, tokenizer, eval::Baseline::Beyond::kOneSample);
  }();

  ModelCard card{options.model,
                 stored.revision(),
                 target,
                 "Made with `endprompt extend`, which changes the RoPE and trains nothing.",
                 {{"rope", describe(spec.extended.rope)}, {"seed", options.seed}}};
  hf::export_model(stored.description(), spec.extended,
                   hf::WithQueryGain(*weights, spec.base, spec.stretch.bands.gain),
                   {.model_card = card.text(options.out)}, options.out);
  spdlog::info("exported {} with RoPE {}; measuring it", options.out, describe(spec.extended.rope));

  const StoredModel exported(options.out);
  const eval::Comparison comparison = baseline.compare(
      infer::LoadedModel(*exported.weights(), placement_for(options, exported.architecture()))
          .engine);

  card.measured = headline_of(comparison);
  write_file(fs::path(options.out) / "README.md", card.text(options.out));

  const auto share = comparison.share();
  const bool poor = share && share->value < kGoodShare;
  if (!share)
    spdlog::warn(
        "the base finds nothing in its own window, so nothing shows that the new one works");
  const std::string next =
      poor ? training_command(options, spec) : serve_command(options.out, target);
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
