#pragma once

#include "endprompt/data/dataset.h"
#include "endprompt/infer/probe.h"
#include "endprompt/train/stored_model.h"

namespace endprompt {

/// What a run measures itself on: text from `eval.files`, or else what it will reach last of
/// its first source.
infer::Probe probe_for_run(const Config& config, const StoredModel& base, const Dataset& dataset,
                           int64_t run_samples);

/// The start of the text in `data.files`, as far as a probe can use it.
Tokens read_probe_text(Config::Data data, const Tokenizer& tokenizer, int64_t vocab_size,
                       int64_t wanted);

/// Logs the base model's short-context loss and retrieval at the target beside the trained model's,
/// from two saved reports, and warns if training did damage.
void compare_reports(const fs::path& before, const fs::path& after);

}  // namespace endprompt
