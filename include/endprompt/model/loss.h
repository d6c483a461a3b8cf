// What a pass minimises. Each loss is made for one micro-batch, whose weights already hold the
// division by the whole step's.

#pragma once

#include "endprompt/data/batch.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/head_loss.h"

namespace endprompt {

using Objective = std::function<ops::Loss(const Batch& batch, c10::Device device)>;

inline ops::Loss next_token_loss(const Batch& batch, c10::Device device) {
  return ops::weighted_cross_entropy(ops::upload(batch.targets, device),
                                     ops::upload(batch.weights, device));
}

}  // namespace endprompt
