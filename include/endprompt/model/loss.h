// What a pass minimises. Each loss is made for one micro-batch, whose weights already hold the
// division by the whole step's.

#pragma once

#include "endprompt/model/backprop.h"

namespace endprompt {

using MakeLoss = std::function<ops::Loss(const Batch& batch, c10::Device device)>;

ops::Loss next_token_loss(const Batch& batch, c10::Device device);

/// The base model, under its own RoPE.
struct Teacher {
  const Decoder& decoder;
  Parameters& parameters;
  std::optional<TokenId> bos;
};

/// KL(teacher || model). The teacher reads the batch `close_up` now, and the loss keeps only its
/// last hidden states and its head.
ops::Loss distillation_loss(const Teacher& teacher, const Batch& batch);

}  // namespace endprompt
