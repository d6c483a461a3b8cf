#pragma once

#include <span>
#include <vector>

#include "endprompt/infer/engine.h"
#include "endprompt/model/loss.h"

namespace endprompt::eval {

/// How far a model's predictions on short texts are from a base's. The base reads them once, and
/// need not stay loaded.
class Drift {
 public:
  Drift(const infer::Engine& base, std::span<const Tokens> texts);
  /// Over the tokens that have a loss weight.
  Drift(const infer::Engine& base, std::span<const Sample> samples);

  /// KL(base || model), in nats a token.
  double of(const infer::Engine& model) const;

 private:
  std::vector<std::pair<Batch, ops::Loss>> texts_;
};

}  // namespace endprompt::eval
