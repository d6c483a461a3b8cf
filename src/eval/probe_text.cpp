#include "endprompt/eval/probe_text.h"

#include <spdlog/spdlog.h>

namespace endprompt::eval {

Tokens read_probe_text(const std::vector<std::string>& files, const std::string& text_field,
                       const fs::path& cache_folder, const Tokenizer& tokenizer, int64_t vocab_size,
                       int64_t wanted) {
  const Config::Reading in_order{.text_field = text_field};
  const Corpus corpus({in_order, files, cache_folder, /*waves=*/true}, /*seed=*/0, tokenizer,
                      {text_field, vocab_size}, wanted);
  const CorpusCounts& counts = corpus.counts();
  spdlog::info("eval: {} tokens of text, in documents of {} on average", counts.tokens,
               counts.tokens / counts.documents);
  return corpus.read({0, wanted});
}

Probe probe_for_run(const RunSpec& spec, const Tokenizer& tokenizer, const Dataset& dataset,
                    int64_t run_samples) {
  const int64_t length = spec.data.sequence_length;
  Probe probe{{length}, spec.probes.depths, spec.probes.samples, length, spec.seed()};
  probe.add_length(std::min(spec.base.reach(), spec.extended.window));
  probe.add_length(spec.extended.window);
  if (!spec.eval_files.empty()) {
    const CorpusSpec& data = spec.data.corpus;
    probe.text = read_probe_text(spec.eval_files, data.text_field, data.cache_folder, tokenizer,
                                 spec.base.vocab_size, probe.wanted_tokens());
    return probe;
  }
  const Corpus& corpus = dataset.sources().front().corpus;
  probe.text = corpus.late_text(probe.wanted_tokens(), tokenizer);
  if (corpus.reaches_late_text(dataset.shares(run_samples).front(), probe.wanted_tokens())) {
    spdlog::warn(
        "the run also trains on the text that it is evaluated on, which can hide damage; set "
        "eval.files");
  }
  return probe;
}

}  // namespace endprompt::eval
