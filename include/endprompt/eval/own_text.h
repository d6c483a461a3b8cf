#pragma once

#include "endprompt/infer/engine.h"

namespace endprompt::eval {

/// About `count` tokens that the model itself writes, in short passages, by seeded sampling. They
/// stand in for a corpus, and are as ordinary to this model as any text can be.
Tokens own_text(const infer::Engine& engine, const Tokenizer& tokenizer, int64_t count,
                int64_t seed);

}  // namespace endprompt::eval
