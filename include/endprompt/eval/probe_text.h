// The text that probes are run on.

#pragma once

#include "endprompt/eval/probe.h"
#include "endprompt/plan/run_spec.h"

namespace endprompt::eval {

/// What a run measures itself on: text from `eval.files`, or else what it will reach last of
/// its first source.
Probe probe_for_run(const RunSpec& spec, const Tokenizer& tokenizer, const Dataset& dataset,
                    int64_t run_samples);

/// The first `wanted` tokens of the text in `files`.
Tokens read_probe_text(const std::vector<std::string>& files, const std::string& text_field,
                       const fs::path& cache_folder, const Tokenizer& tokenizer, int64_t vocab_size,
                       int64_t wanted);

}  // namespace endprompt::eval
