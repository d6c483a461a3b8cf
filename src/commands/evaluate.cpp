#include <algorithm>

#include <spdlog/spdlog.h>

#include "commands/loaded_model.h"
#include "endprompt/eval/probe_text.h"

namespace endprompt {

void evaluate(const EvalOptions& options, std::ostream& out) {
  constexpr int64_t kShortLength = 2048;
  const StoredModel stored(options.model);
  const Tokenizer tokenizer = stored.tokenizer();
  const Placement place(options, stored.architecture());
  eval::Probe probe{{}, options.depths, options.samples, kShortLength, options.seed};
  for (const std::string& length : options.lengths)
    probe.lengths.push_back(parse_length(length, "--lengths"));
  if (probe.lengths.empty()) probe.lengths = eval::default_lengths(place.model.window);
  std::ranges::sort(probe.lengths);
  probe.lengths.erase(std::ranges::unique(probe.lengths).begin(), probe.lengths.end());
  probe.short_length = std::min({kShortLength, probe.lengths.front(), place.model.window});
  place.require_room(probe.lengths.back(), "--lengths");
  if (!options.data.empty()) {
    probe.text = eval::read_probe_text(options.data, options.text_field, default_cache_folder(),
                                       tokenizer, place.model.vocab_size, probe.wanted_tokens());
  }
  if (const int64_t window = place.model.sliding_window;
      window > 0 && window < probe.lengths.back()) {
    spdlog::warn(
        "the model's sliding window of {} is not applied: it is measured with full attention",
        window);
  }
  if (!options.out.empty()) make_folder(options.out);

  const LoadedModel model(stored, place);
  distributed::Job::run({}, /*timeout_seconds=*/0, [&](distributed::Job& job) {
    distributed::Group alone(job, place.device);
    const eval::Report report = eval::measure(probe, model.engine, tokenizer, alone);
    out << (options.json ? to_json(report).dump() + '\n' : to_table(report));
    if (!options.out.empty()) save(report, fs::path(options.out) / "eval");
  });
}

}  // namespace endprompt
