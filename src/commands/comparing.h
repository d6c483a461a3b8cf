#pragma once

#include "endprompt/commands/commands.h"
#include "endprompt/eval/comparison.h"
#include "endprompt/eval/manners.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {

/// The probe that `options` ask for, with the text of `--data` if there is any.
eval::Probe probe_of(const EvalOptions& options, const StoredModel& model,
                     const Tokenizer& tokenizer);

struct Verdict {
  eval::Comparison comparison;
  std::optional<eval::Manners> manners;
};

/// Sets `options.model` beside `options.baseline`. They are loaded one after the other.
Verdict compare_with_baseline(const EvalOptions& options);

eval::BeforeAndAfter headline_of(const eval::Comparison& comparison);

}  // namespace endprompt
