#include "endprompt/train/evaluator.h"

#include <algorithm>
#include <cmath>

#include <spdlog/spdlog.h>

namespace endprompt {

Tokens read_probe_text(Config::Data data, const Tokenizer& tokenizer, int64_t vocab_size,
                       int64_t wanted) {
  data.waves = true;
  const Corpus corpus(data, /*seed=*/0, tokenizer, {data.text_field, vocab_size}, wanted);
  const CorpusCounts& counts = corpus.counts();
  spdlog::info("eval: {} tokens of text, in documents of {} on average", counts.tokens,
               counts.tokens / counts.documents);
  return corpus.read({0, wanted});
}

infer::Probe probe_for_run(const Config& config, const StoredModel& base, const Dataset& dataset,
                           int64_t run_samples) {
  const int64_t length = dataset.settings().sequence_length;
  infer::Probe probe{{length, config.context.target_length},
                     config.eval.depths,
                     config.eval.samples,
                     length,
                     config.seed};
  if (probe.lengths.front() == probe.lengths.back()) probe.lengths.pop_back();
  if (config.eval.files) {
    const Config::Data data{.files = *config.eval.files,
                            .text_field = config.data.text_field,
                            .cache_dir = config.data.cache_dir};
    probe.text = read_probe_text(data, base.tokenizer(), base.architecture().vocab_size,
                                 probe.wanted_tokens());
    return probe;
  }
  const Corpus& corpus = dataset.sources().front().corpus;
  probe.text = corpus.late_text(probe.wanted_tokens(), base.tokenizer());
  if (corpus.reaches_late_text(dataset.shares(run_samples).front(), probe.wanted_tokens())) {
    spdlog::warn(
        "the run also trains on the text that it is evaluated on, which can hide damage; set "
        "eval.files");
  }
  return probe;
}

void compare_reports(const fs::path& before, const fs::path& after) {
  constexpr double kDamage = 1.05;
  const Json base = read_json(before);
  const Json trained = read_json(after);
  const auto loss = [](const Json& report) {
    return report["short_loss"].is_number() ? report["short_loss"].get<double>() : NAN;
  };
  const auto found = [](const Json& report) {
    return 100 * report["retrieval"].back()["accuracy"].get<double>();
  };
  spdlog::info(
      "before -> after: loss at {} tokens {:.4f} -> {:.4f}; retrieval at {} tokens {:.0f}% -> "
      "{:.0f}%",
      trained["short_length"].dump(), loss(base), loss(trained),
      trained["retrieval"].back()["length"].dump(), found(base), found(trained));
  if (!(loss(trained) <= kDamage * loss(base))) {
    spdlog::warn(
        "short-context loss is {:.0f}% above the base model's: this model is worse on ordinary "
        "text",
        100 * (loss(trained) / loss(base) - 1));
  }
}

}  // namespace endprompt
