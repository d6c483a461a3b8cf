#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "endprompt/infer/engine.h"
#include "endprompt/infer/request.h"

namespace endprompt::infer {

struct BatchLimits {
  int64_t sequences;
  int64_t cached_tokens;  ///< Of all the live sequences together.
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

/// Where requests come from, and where their answers go.
struct Client {
  /// The next request. Unless it may `wait`, it gives none if none has come yet.
  std::function<std::optional<Request>(bool wait)> next;
  /// Gets the completions, in the order of their requests.
  std::function<void(const Completion&)> emit;
  /// If set, it gets a sequence's tokens each time that they grow.
  std::function<void(const Tokens&)> watch;
};

/// Decodes until there are no more requests. Each prompt is prefilled alone, so nothing is padded;
/// the live sequences then decode together, and a new one joins whenever there is room.
GenerationSpeed generate(const Engine& engine, const Tokenizer& tokenizer, BatchLimits limits,
                         const Client& client);

}  // namespace endprompt::infer
