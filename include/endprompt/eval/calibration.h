#pragma once

#include <span>

#include "endprompt/eval/frame.h"
#include "endprompt/infer/engine.h"
#include "endprompt/plan/run_spec.h"

namespace endprompt::eval {

/// How much text `calibrate` can use.
int64_t calibration_tokens(const RunSpec& spec);

/// Searches the bands that are not `given` for this base and target, starting from those of `spec`.
/// It is seeded, and keeps the start unless what it found also does better on prompts that played
/// no part in the search.
hf::Bands calibrate(const RunSpec& spec, const Config::Banded& given, const infer::Engine& base,
                    const Tokenizer& tokenizer, const Frame& frame, std::span<const TokenId> text);

}  // namespace endprompt::eval
