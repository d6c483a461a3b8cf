#include <algorithm>
#include <ranges>

#include <spdlog/spdlog.h>

#include "commands/placement.h"
#include "endprompt/eval/comparison.h"
#include "endprompt/eval/own_text.h"
#include "endprompt/eval/probe_text.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {
namespace {

eval::Probe probe_of(const EvalOptions& options, const hf::Architecture& model,
                     const Tokenizer& tokenizer) {
  constexpr int64_t kShortLength = 2048;
  eval::Probe probe{.depths = options.depths, .samples = options.samples, .seed = options.seed};
  for (const std::string& length : options.lengths)
    probe.add_length(parse_length(length, "--lengths"));
  if (probe.lengths.empty()) probe.lengths = eval::default_lengths(model.window);
  probe.short_length = std::min({kShortLength, probe.lengths.front(), model.window});
  if (!options.data.empty()) {
    probe.text = eval::read_probe_text(options.data, options.text_field, default_cache_folder(),
                                       tokenizer, model.vocab_size, probe.wanted_tokens());
  }
  if (model.sliding_window > 0 && model.sliding_window < probe.lengths.back()) {
    spdlog::warn(
        "the model's sliding window of {} is not applied: it is measured with full attention",
        model.sliding_window);
  }
  return probe;
}

eval::Baseline measure_baseline(const EvalOptions& options, eval::Probe probe,
                                const hf::Architecture& model, const Tokenizer& tokenizer) {
  const StoredModel stored(options.baseline);
  const infer::Placement place = placement_for(options, stored.architecture());
  // Files may differ, as an export's tokenizer_config.json does, where the tokens do not.
  const Tokens ids(std::from_range,
                   std::views::iota(TokenId{0}, static_cast<TokenId>(model.vocab_size)));
  if (place.model.vocab_size != model.vocab_size ||
      stored.tokenizer().decode(ids) != tokenizer.decode(ids))
    throw InputError("--baseline: {} has another vocabulary than {}", options.baseline,
                     options.model);
  place.require_room(std::max(probe.lengths.back(), place.model.reach()), "--baseline");

  const infer::LoadedModel base(*stored.weights(), place);
  probe.short_length = std::min(probe.short_length, place.model.reach());
  if (probe.text.empty()) {
    probe.text = eval::own_text(base.engine, tokenizer, probe.lengths.back(), options.seed);
    probe.by_position = false;  // Its passages are short.
  }
  return {probe, base.engine, tokenizer};
}

}  // namespace

void evaluate(const EvalOptions& options, std::ostream& out) {
  const StoredModel stored(options.model);
  const Tokenizer tokenizer = stored.tokenizer();
  const infer::Placement place = placement_for(options, stored.architecture());
  const eval::Probe probe = probe_of(options, place.model, tokenizer);
  place.require_room(probe.lengths.back(), "--lengths");
  const auto weights = stored.weights();
  if (!options.out.empty()) make_folder(options.out);
  const auto show = [&](const auto& result, const eval::Report& report) {
    out << (options.json ? to_json(result).dump() + '\n' : to_table(result));
    if (options.out.empty()) return;
    write_file(fs::path(options.out) / "eval.svg", to_svg(report));
    write_json(fs::path(options.out) / "eval.json", to_json(result));
  };

  if (options.baseline.empty()) {
    const eval::Report report =
        eval::measure(probe, infer::LoadedModel(*weights, place).engine, tokenizer);
    return show(report, report);
  }
  const eval::Baseline baseline = measure_baseline(options, probe, place.model, tokenizer);
  const eval::Comparison comparison = baseline.compare(infer::LoadedModel(*weights, place).engine);
  show(comparison, comparison.model);
}

}  // namespace endprompt
