#pragma once

#include "endprompt/data/batch.h"
#include "endprompt/model/decoder.h"
#include "endprompt/model/gradients.h"
#include "endprompt/ops/head_loss.h"

namespace endprompt {

struct BackpropOptions {
  int64_t recompute = 0;  ///< So many of the first blocks keep only their input.
  int64_t head_chunk_rows = 1024;
  std::span<BlockAmax> fp8;  ///< As in `Pass`.
};

/// One micro-batch, forward and backward, block by block. Adds to `gradients`, and returns the
/// loss as an fp64 scalar on the device.
at::Tensor backpropagate(const Decoder& decoder, Parameters& parameters, Gradients& gradients,
                         const Batch& batch, const ops::Loss& loss, const BackpropOptions& options);

/// What logits are made from: the last hidden states [tokens, hidden], and the output matrix.
struct HeadInput {
  at::Tensor hidden;
  at::Tensor matrix;
};

/// The forward pass alone, and a loss that follows from it.
HeadInput head_input(const Decoder& decoder, Parameters& parameters, const Batch& batch,
                     const BackpropOptions& options = {});
at::Tensor loss_of(const HeadInput& input, const ops::Loss& loss, int64_t chunk_rows);

}  // namespace endprompt
