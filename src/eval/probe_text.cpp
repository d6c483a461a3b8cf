#include "endprompt/eval/probe_text.h"

#include <spdlog/spdlog.h>

#include "endprompt/data/stream.h"

namespace endprompt::eval {

std::vector<Tokens> read_probe_text(CorpusSpec spec, const Tokenizer& tokenizer, int64_t vocab_size,
                                    int64_t count, int64_t length) {
  const std::vector<std::string> entries = spec.files;
  spec.select = Selection::kHeldOut;
  spec.shuffle = spec.waves = true;
  const int64_t each = ceil_div(count, std::ssize(entries));
  // Slices are sized by the sample, and one of a quarter of the length keeps such stretches whole.
  const DocumentFormat format{.text_field = spec.text_field,
                              .vocab_size = vocab_size,
                              .sample_length = ceil_div(length, 4)};
  std::vector<Tokens> sources;
  for (const std::string& entry : entries) {
    spec.files = {entry};
    const Corpus corpus(spec, /*seed=*/0, tokenizer, format, 4 * each);
    const CorpusCounts& counts = corpus.counts();
    if (counts.tokens < 4) throw InputError("{}: there is too little text to measure on", entry);
    spdlog::info("eval: {} has {} tokens of text, in documents of {} on average", entry,
                 counts.tokens, counts.tokens / counts.documents);
    Tokens& text = sources.emplace_back();
    for (int64_t i = 0; i < each; ++i) {
      const Range part = Range{0, counts.tokens}.piece(i, each);
      text.append_range(corpus.read(part.overlap({part.begin, part.begin + length})));
    }
  }
  return sources;
}

Probe probe_for_run(const RunSpec& spec, const Tokenizer& tokenizer, const Dataset& dataset) {
  const int64_t length = spec.data.sequence_length;
  Probe probe{{length}, spec.probes.depths, spec.probes.samples, length, spec.seed()};
  probe.add_length(std::min(spec.base.reach(), spec.extended.window));
  probe.add_length(spec.extended.window);

  const CorpusSpec& data = spec.data.corpus;
  if (!spec.eval_files.empty()) {
    probe.sources =
        read_probe_text({{.text_field = data.text_field}, spec.eval_files, data.cache_folder},
                        tokenizer, spec.base.vocab_size, probe.samples, probe.lengths.back());
  } else if (data.held_out > 0) {
    const auto windows =
        dataset.text().held_out(ceil_div(probe.samples * probe.lengths.back(), length));
    probe.sources = {stream::unmarked({std::from_range, windows | std::views::join})};
  }
  return probe;
}

}  // namespace endprompt::eval
