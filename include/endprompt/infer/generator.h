#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "endprompt/infer/engine.h"
#include "endprompt/infer/request.h"

namespace endprompt::infer {

struct BatchLimits {
  int64_t sequences;
  int64_t cache_bytes;
};

struct Throughput {
  int64_t tokens = 0;
  double seconds = 0;

  double rate() const { return tokens == 0 ? 0 : double(tokens) / seconds; }
};

struct GenerationSpeed {
  Throughput prefill;
  Throughput decoding;
};

/// Decodes greedily until `next` has no more requests, and emits the completions in their order.
/// Each prompt is prefilled alone, so nothing is padded; the live sequences then decode together,
/// and a new one joins whenever one ends.
GenerationSpeed generate(const Engine& engine, const Tokenizer& tokenizer, BatchLimits limits,
                         const std::function<std::optional<Request>()>& next,
                         const std::function<void(const Completion&)>& emit);

}  // namespace endprompt::infer
