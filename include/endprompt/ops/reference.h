// What each fused operator means, in plain differentiable ATen. Autograd over these is the oracle
// for every hand-written backward.

#pragma once

#include "endprompt/ops/attention.h"
#include "endprompt/ops/fused.h"

namespace endprompt::ops::reference {

Tensor rms_norm(const Tensor& x, const Tensor& weight, double epsilon);
Tensor rotate(const Tensor& x, const Rotation& rotation);
Tensor swiglu(const Tensor& gate_up);
Tensor attention(const Qkv& inputs, std::span<const Segments> segments = {},
                 const Tensor& bias = {});
/// What `amplified_attention` adds to the logits, from int64 `documents` [samples, tokens].
Tensor amplification_bias(const Tensor& documents, double factor);
Tensor head_loss(const Tensor& hidden, const Tensor& head, const Tensor& targets,
                 const Tensor& weights);
Tensor kl_divergence(const Tensor& logits, const Tensor& teacher_logits, const Tensor& weights);
/// `x` as `quantize` leaves it, in fp64.
Tensor round_to_fp8(const Tensor& x, c10::ScalarType format);
/// The state after the step.
AdamWState adamw(const AdamWState& state, const AdamWStep& step);

}  // namespace endprompt::ops::reference
