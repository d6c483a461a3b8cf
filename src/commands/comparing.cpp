#include "commands/comparing.h"

#include <ranges>

#include "commands/placement.h"
#include "endprompt/eval/own_text.h"
#include "endprompt/eval/probe_text.h"

namespace endprompt {
namespace {

constexpr int64_t kShortLength = 2048;

/// Files may differ, as an export's tokenizer_config.json does, where the tokens do not.
bool share_a_vocabulary(const StoredModel& base, int64_t vocab_size, const Tokenizer& tokenizer) {
  const Tokens ids(std::from_range, std::views::iota(TokenId{0}, static_cast<TokenId>(vocab_size)));
  return base.architecture().vocab_size == vocab_size &&
         base.tokenizer().decode(ids) == tokenizer.decode(ids);
}

}  // namespace

eval::Probe probe_of(const EvalOptions& options, const StoredModel& model,
                     const Tokenizer& tokenizer) {
  const hf::Architecture& shape = model.architecture();
  eval::Probe probe{.depths = options.depths, .samples = options.samples, .seed = options.seed};
  for (const std::string& length : options.lengths)
    probe.add_length(parse_length(length, "--lengths"));
  if (probe.lengths.empty()) probe.lengths = eval::default_lengths(shape.window);
  probe.short_length = std::min({kShortLength, probe.lengths.front(), shape.window});
  if (!options.data.empty()) {
    probe.sources = eval::read_probe_text(
        {{.text_field = options.text_field}, options.data, default_cache_folder()}, tokenizer,
        shape.vocab_size, probe.samples, probe.lengths.back());
  }
  probe.frame = eval::frame_for(tokenizer, model.stop_tokens(tokenizer));
  return probe;
}

Verdict compare_with_baseline(const EvalOptions& options) {
  constexpr int64_t kChatsPerSample = 16;
  const StoredModel model(options.model);
  const StoredModel base(options.baseline);
  const Tokenizer tokenizer = model.tokenizer();
  const int64_t vocab_size = model.architecture().vocab_size;
  const int64_t reach = base.architecture().reach();
  if (!share_a_vocabulary(base, vocab_size, tokenizer))
    throw InputError("--baseline: {} has another vocabulary than {}", options.baseline,
                     options.model);

  eval::Probe probe = probe_of(options, model, tokenizer);
  probe.short_length = std::min(probe.short_length, reach);
  const infer::Placement place = placement_for(options, model.architecture());
  const infer::Placement base_place = placement_for(options, base.architecture());
  place.require_room(probe.lengths.back(), "--lengths");
  base_place.require_room(std::max(probe.lengths.back(), reach), "--baseline");
  const auto weights = model.weights();
  std::vector<Sample> chats;
  if (!options.chats.empty())
    chats = eval::read_chats(options.chats, tokenizer, vocab_size,
                             std::min(2 * kShortLength, reach), kChatsPerSample * options.samples);

  std::optional<eval::ChatBaseline> manners;
  const eval::Baseline baseline = [&] {
    const infer::LoadedModel loaded(*base.weights(), base_place);
    if (!chats.empty())
      manners.emplace(chats, loaded.engine, tokenizer, model.stop_tokens(tokenizer));
    if (probe.sources.empty()) {
      probe.sources = {
          eval::own_text(loaded.engine, tokenizer, probe.lengths.back(), options.seed)};
      probe.by_position = false;  // Its passages are short.
    }
    return eval::Baseline(probe, loaded.engine, tokenizer, eval::Baseline::Beyond::kEverySample);
  }();
  const infer::LoadedModel loaded(*weights, place);
  return {baseline.compare(loaded.engine),
          manners.transform([&](const auto& kept) { return kept.compare(loaded.engine); })};
}

eval::BeforeAndAfter headline_of(const eval::Comparison& comparison) {
  return {to_json(comparison.base), to_json(comparison.model), comparison.base_window};
}

}  // namespace endprompt
