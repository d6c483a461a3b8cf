// The text that probes are run on.

#pragma once

#include "endprompt/eval/probe.h"
#include "endprompt/plan/run_spec.h"

namespace endprompt::eval {

/// What a run measures itself on. Its text is `eval.files`, or else `data.held_out`; failing both
/// it has none yet, because anything else may come to be trained on.
Probe probe_for_run(const RunSpec& spec, const Tokenizer& tokenizer, const Dataset& dataset);

/// For each entry of `spec.files`, its share of `count` stretches of `length` tokens from all over
/// it. Of a data set with splits, it reads those that are held out.
std::vector<Tokens> read_probe_text(CorpusSpec spec, const Tokenizer& tokenizer, int64_t vocab_size,
                                    int64_t count, int64_t length);

}  // namespace endprompt::eval
