#pragma once

#include <cstdint>
#include <functional>

#include <ATen/core/Tensor.h>

#include "endprompt/base/math.h"

namespace endprompt::ops {

/// A loss that is a sum over tokens. For the tokens `rows` of a pass, it writes each one's term to
/// the fp32 `losses` [rows], and turns `logits` [rows, vocabulary] into their gradient in place.
using Loss = std::function<void(Range rows, const at::Tensor& logits, const at::Tensor& losses)>;

/// Weighted cross-entropy. `targets` is int64 and `weights` fp32, both [tokens].
Loss weighted_cross_entropy(const at::Tensor& targets, const at::Tensor& weights);

/// Weighted KL(teacher || student). The teacher's logits are made a chunk at a time too, from its
/// last hidden states [tokens, hidden] and its head.
Loss weighted_kl_divergence(const at::Tensor& teacher_hidden, const at::Tensor& teacher_head,
                            const at::Tensor& weights);

struct HeadLoss {
  at::Tensor loss;             ///< An fp64 scalar.
  at::Tensor hidden_gradient;  ///< [tokens, hidden]
};

/// The LM head and a loss, forward and backward, `chunk_rows` tokens at a time, so that the full
/// logits never exist. The gradient of `head` [vocabulary, hidden] is added to the fp32
/// `head_gradient`, if that is defined.
HeadLoss head_loss(const at::Tensor& hidden, const at::Tensor& head, const Loss& loss,
                   const at::Tensor& head_gradient, int64_t chunk_rows);
/// The same loss, without a gradient.
at::Tensor head_loss_alone(const at::Tensor& hidden, const at::Tensor& head, const Loss& loss,
                           int64_t chunk_rows);

}  // namespace endprompt::ops
