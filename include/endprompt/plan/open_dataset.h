#pragma once

#include "endprompt/plan/run_spec.h"

namespace endprompt {

/// Checks the method's settings, tokenizes as much of the corpus as the budget needs or finds that
/// in the cache, and logs what there is.
Dataset open_dataset(const RunSpec& spec, const Tokenizer& tokenizer);

}  // namespace endprompt
