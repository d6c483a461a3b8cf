#include "endprompt/model/block.h"

#include "endprompt/ops/buffers.h"

namespace endprompt {
namespace {

using at::Tensor;

Tensor by_sample(const Tensor& x, const Pass& pass) { return x.unflatten(0, {pass.samples, -1}); }

}  // namespace

Block::Views::Views(const hf::Unit& unit, const UnitWeights& flat)
    : attention_norm(flat.view(unit, "input_layernorm.weight")),
      qkv(flat.view(unit, "q_proj.weight", "v_proj.weight")),
      qkv_bias(flat.view(unit, "q_proj.bias", "v_proj.bias")),
      q_norm(flat.view(unit, "q_norm.weight")),
      k_norm(flat.view(unit, "k_norm.weight")),
      attention_out(flat.view(unit, "o_proj.weight")),
      mlp_norm(flat.view(unit, "post_attention_layernorm.weight")),
      gate_up(flat.view(unit, "gate_proj.weight", "up_proj.weight")),
      down(flat.view(unit, "down_proj.weight")) {}

Block::Block(const hf::Architecture& model, const hf::Unit& unit, int64_t index,
             const UnitWeights& weights)
    : model_(model),
      unit_(unit),
      index_(index),
      weights_(unit, weights),
      trained_(weights.trained) {}

ops::Projection Block::projection(const Matrix& matrix, const Pass& pass) const {
  return {weights_.*matrix.view, pass.fp8.empty() ? nullptr : &(pass.fp8[index_].*matrix.amax)};
}

ops::Qkv Block::split_heads(const Tensor& qkv) const {
  const auto parts = qkv.unflatten(1, {-1, model_.head_dim})
                         .split_with_sizes({model_.heads, model_.kv_heads, model_.kv_heads}, 1);
  return {parts[0], parts[1], parts[2]};
}

Activations Block::activate(const Residual& stream, const Pass& pass) const {
  const double epsilon = model_.norm_epsilon;
  Activations kept;
  kept.input = stream.latest;
  kept.qkv = projection(kQkv, pass)
                 .forward_after_norm(kept.input, weights_.attention_norm, epsilon, stream.earlier,
                                     weights_.qkv_bias);

  auto [q, k, v] = split_heads(kept.qkv);
  if (model_.qk_norm) {
    q = ops::rms_norm(q, weights_.q_norm, epsilon);
    k = ops::rms_norm(k, weights_.k_norm, epsilon);
  }
  ops::rotate(q, pass.rotation, q);
  ops::rotate(k, pass.rotation, k);
  kept.attended = pass.attend(index_, {by_sample(q, pass), by_sample(k, pass), by_sample(v, pass)});

  kept.middle = projection(kOut, pass).forward(kept.attended.output.view({q.size(0), -1}));
  kept.gate_up = projection(kGateUp, pass)
                     .forward_after_norm(kept.middle, weights_.mlp_norm, epsilon, kept.input);
  return kept;
}

Residual Block::finish(const Activations& activations, const Pass& pass) const {
  return {projection(kDown, pass).forward_after_swiglu(activations.gate_up), activations.middle};
}

ops::Operand Block::backward(Activations activations, const Pass& pass,
                             const ops::Operand& gradient, const FlatGradient& flat) const {
  const Views gradients(flat.unit, {flat.values});
  // A product's backward. `through` takes the gradient of its input further back, and returns that
  // input, which the weights' gradient needs.
  const auto product_backward = [&](const Matrix& matrix, const ops::Operand& incoming,
                                    auto through) {
    const Tensor& total = gradients.*matrix.view;
    ops::Projection product = projection(matrix, pass);
    const ops::Operand x{through(product.backward(incoming, total.defined()))};
    if (total.defined()) product.add_weight_gradient(total, flat.blank, x);
    if (has_adapters())
      trained_->add_adapter_gradients(unit_.find(matrix.first_slot), x.values, incoming.values,
                                      flat.values);
  };
  // The backward of a norm of `x` and the product that follows it, plus the residual's `bypass`.
  const auto normed_backward = [&](const Tensor& x, Tensor Views::* norm, const Matrix& matrix,
                                   const ops::Operand& incoming, const Tensor& bypass) {
    ops::Operand outgoing;
    if (!pass.fp8.empty()) outgoing.amax = ops::empty({x.size(0)}, x.options().dtype(at::kFloat));
    product_backward(matrix, incoming, [&](const Tensor& of_normed) {
      const ops::RmsNormBackward io{outgoing.values = of_normed, gradients.*norm, bypass,
                                    ops::empty(x.sizes(), x.options()), outgoing.amax};
      ops::rms_norm_backward(x, weights_.*norm, model_.norm_epsilon, io);
      return io.output;
    });
    return outgoing;
  };

  ops::Operand gate_up{std::exchange(activations.gate_up, {})};  // Becomes its own gradient.
  product_backward(kDown, gradient, [&](const Tensor& hidden) -> ops::Operand {
    if (pass.fp8.empty() || has_adapters()) {  // Adapters multiply in bf16.
      ops::swiglu_backward(gate_up.values, hidden);
      return {hidden};
    }
    BlockAmax& amax = pass.fp8[index_];
    const ops::SwigluBackwardFp8 result = ops::swiglu_backward_to_fp8(
        gate_up.values, hidden, amax.down.input, gradients.down.defined(), amax.gate_up.gradient);
    gate_up = {.values = {}, .fp8 = result.gradient};
    return {.values = {}, .fp8 = result.output};
  });
  const ops::Operand middle = normed_backward(activations.middle, &Views::mlp_norm, kGateUp,
                                              std::exchange(gate_up, {}), gradient.values);

  Tensor qkv;
  product_backward(kOut, middle, [&](const Tensor& of_attended) {
    qkv = attention_backward(activations, pass, of_attended, gradients);
    return activations.attended.output.view({qkv.size(0), -1});
  });
  if (gradients.qkv_bias.defined())
    gradients.qkv_bias.add_(qkv.sum(0, /*keepdim=*/false, at::kFloat));
  return normed_backward(activations.input, &Views::attention_norm, kQkv, {qkv}, middle.values);
}

Tensor Block::attention_backward(const Activations& activations, const Pass& pass,
                                 const Tensor& gradient, const Views& gradients) const {
  const ops::Qkv rotated = activations.attended.backward(
      gradient.view_as(activations.attended.output), activations.attended);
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
