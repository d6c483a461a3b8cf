#pragma once

#include <cstdint>

#include "endprompt/config/config.h"
#include "endprompt/hf/architecture.h"

namespace endprompt {

/// A prompt goes through the model this many tokens at a time.
constexpr int64_t prefill_chunk_tokens(bool gpu) { return gpu ? 4096 : 1024; }
/// Scoring a text holds the logits of this many at a time.
inline constexpr int64_t kScoredLogitRows = 256;

constexpr int64_t kv_cache_elements(const hf::Architecture& model, int64_t tokens) {
  return model.blocks * 2 * tokens * model.kv_heads * model.head_dim;
}

/// What inference needs beside the weights, for one sequence of `tokens`.
int64_t inference_bytes(const hf::Architecture& model, int64_t tokens, DeviceKind device,
                        Precision precision);

}  // namespace endprompt
