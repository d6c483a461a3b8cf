#include "endprompt/model/block.h"

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/matmul.h"
#include "model/views.h"

namespace endprompt {
namespace {

using at::Tensor;

Tensor by_sample(const Tensor& x, const Pass& pass) { return x.unflatten(0, {pass.samples, -1}); }

struct NormAndProjection {
  Tensor norm;
  Tensor projection;
};

/// The backward of y = rms_norm(x, norm) projection^T, with `bypass` added to the result.
Tensor norm_and_project_backward(const Tensor& x, double epsilon, const Tensor& gradient,
                                 const Tensor& bypass, const NormAndProjection& weights,
                                 const NormAndProjection& gradients) {
  const ops::RmsNormBackward io{ops::matmul(gradient, weights.projection), gradients.norm, bypass,
                                ops::empty(x.sizes(), x.options())};
  ops::rms_norm_backward(x, weights.norm, epsilon, io);
  ops::matmul_add(gradients.projection, gradient.t(), io.output);
  return io.gradient;
}

}  // namespace

Block::Views::Views(const hf::Unit& unit, const Tensor& flat)
    : attention_norm(view_of(unit, flat, "input_layernorm.weight")),
      qkv(view_of(unit, flat, "q_proj.weight", "v_proj.weight")),
      qkv_bias(view_of(unit, flat, "q_proj.bias", "v_proj.bias")),
      q_norm(view_of(unit, flat, "q_norm.weight")),
      k_norm(view_of(unit, flat, "k_norm.weight")),
      attention_out(view_of(unit, flat, "o_proj.weight")),
      mlp_norm(view_of(unit, flat, "post_attention_layernorm.weight")),
      gate_up(view_of(unit, flat, "gate_proj.weight", "up_proj.weight")),
      down(view_of(unit, flat, "down_proj.weight")) {}

Block::Block(const hf::Architecture& model, const hf::Unit& unit, int64_t index, const Tensor& flat)
    : model_(model), unit_(unit), index_(index), weights_(unit, flat) {}

ops::Qkv Block::split_heads(const Tensor& qkv) const {
  const auto parts = qkv.unflatten(1, {-1, model_.head_dim})
                         .split_with_sizes({model_.heads, model_.kv_heads, model_.kv_heads}, 1);
  return {parts[0], parts[1], parts[2]};
}

Activations Block::activate(const Residual& stream, const Pass& pass) const {
  const double epsilon = model_.norm_epsilon;
  Activations kept;
  kept.input = stream.latest;
  kept.qkv =
      ops::linear(ops::rms_norm(kept.input, weights_.attention_norm, epsilon, stream.earlier),
                  weights_.qkv, weights_.qkv_bias);

  auto [q, k, v] = split_heads(kept.qkv);
  if (model_.qk_norm) {
    q = ops::rms_norm(q, weights_.q_norm, epsilon);
    k = ops::rms_norm(k, weights_.k_norm, epsilon);
  }
  ops::rotate(q, pass.rotation, q);
  ops::rotate(k, pass.rotation, k);
  kept.attended = pass.attend(index_, {by_sample(q, pass), by_sample(k, pass), by_sample(v, pass)});

  kept.middle = ops::linear(kept.attended.output.view({q.size(0), -1}), weights_.attention_out);
  kept.gate_up = ops::linear(ops::rms_norm(kept.middle, weights_.mlp_norm, epsilon, kept.input),
                             weights_.gate_up);
  return kept;
}

Residual Block::finish(const Activations& activations) const {
  return {ops::linear(ops::swiglu(activations.gate_up), weights_.down), activations.middle};
}

Tensor Block::backward(Activations activations, const Pass& pass, const Tensor& gradient,
                       const Tensor& flat_gradient) const {
  const double epsilon = model_.norm_epsilon;
  const Views gradients(unit_, flat_gradient);
  {
    const Tensor hidden = ops::matmul(gradient, weights_.down);
    ops::swiglu_backward(activations.gate_up, hidden);
    ops::matmul_add(gradients.down, gradient.t(), hidden);
  }
  const Tensor middle_gradient = norm_and_project_backward(
      activations.middle, epsilon, activations.gate_up, gradient,
      {weights_.mlp_norm, weights_.gate_up}, {gradients.mlp_norm, gradients.gate_up});
  activations.gate_up.reset();

  const Tensor qkv_gradient = attention_backward(activations, pass, middle_gradient, gradients);
  if (model_.qkv_bias) gradients.qkv_bias.add_(qkv_gradient.sum(0, /*keepdim=*/false, at::kFloat));
  return norm_and_project_backward(activations.input, epsilon, qkv_gradient, middle_gradient,
                                   {weights_.attention_norm, weights_.qkv},
                                   {gradients.attention_norm, gradients.qkv});
}

Tensor Block::attention_backward(const Activations& activations, const Pass& pass,
                                 const Tensor& gradient, const Views& gradients) const {
  const Tensor& attended = activations.attended.output;
  ops::matmul_add(gradients.attention_out, gradient.t(), attended.view({gradient.size(0), -1}));
  const ops::Qkv rotated = activations.attended.backward(
      ops::matmul(gradient, weights_.attention_out).view_as(attended));

  Tensor result = ops::empty(activations.qkv.sizes(), activations.qkv.options());
  const auto [q, k, v] = split_heads(result);
  ops::rotate_backward(rotated.q.flatten(0, 1), pass.rotation, q);
  ops::rotate_backward(rotated.k.flatten(0, 1), pass.rotation, k);
  v.copy_(rotated.v.flatten(0, 1));
  if (model_.qk_norm) {
    const ops::Qkv raw = split_heads(activations.qkv);
    ops::rms_norm_backward(raw.q, weights_.q_norm, model_.norm_epsilon, {q, gradients.q_norm});
    ops::rms_norm_backward(raw.k, weights_.k_norm, model_.norm_epsilon, {k, gradients.k_norm});
  }
  return result;
}

}  // namespace endprompt
