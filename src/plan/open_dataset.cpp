#include "endprompt/plan/open_dataset.h"

#include <format>

#include <spdlog/spdlog.h>

namespace endprompt {
namespace {

void log_source(const Dataset::Source& source, int64_t samples) {
  const Corpus& corpus = source.corpus;
  const CorpusCounts& counts = corpus.counts();
  spdlog::info("{}: {} tokens in {} documents, making {} samples of {:.3g} documents each; {}",
               source.name, counts.tokens, counts.documents, corpus.samples(),
               double(counts.documents) / double(corpus.samples()),
               corpus.complete() ? std::format("the budget is {:.3g} epochs",
                                               double(samples) / double(corpus.samples()))
                                 : "the budget needs only these " + corpus.extent());
  if (const auto& others = corpus.listing().left_out; !others.empty()) {
    spdlog::info("left out: {} files of other splits, or that are not data, such as {}",
                 others.size(), others.back().string());
  }
  if (counts.empty_documents + counts.short_documents > 0) {
    spdlog::info("left out: {} documents without text, {} under data.min_document_tokens",
                 counts.empty_documents, counts.short_documents);
  }
  if (counts.long_examples > 0)
    spdlog::warn("left out: {} examples that are longer than data.sequence_length",
                 counts.long_examples);
}

}  // namespace

Dataset open_dataset(const RunSpec& spec, const Tokenizer& tokenizer) {
  std::optional<int64_t> wanted;
  // A run that resumes after a short batch may take up to a batch more than a fresh one.
  if (!spec.counts_epochs()) wanted = spec.schedule().samples() + spec.optimizer.batch_size;
  Dataset dataset(spec.data, tokenizer, spec.base.vocab_size, wanted);
  const std::vector<int64_t> shares =
      dataset.shares(spec.schedule(dataset.samples_per_epoch()).samples());
  for (size_t i = 0; i < shares.size(); ++i) log_source(dataset.sources()[i], shares[i]);
  return dataset;
}

}  // namespace endprompt
