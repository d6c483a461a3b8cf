#include "endprompt/model/decoder.h"

#include <ATen/ops/index_select.h>

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/matmul.h"

namespace endprompt {

Decoder::Decoder(const hf::Architecture& model, c10::Device device, double logit_gain)
    : model_(model),
      layout_(hf::layout_of(model)),
      device_(device),
      rotary_(model.rope, model.head_dim, device, logit_gain) {}

Residual Decoder::forward(Parameters& parameters, const at::Tensor& tokens, const Pass& pass,
                          const std::function<void(int64_t, Activations)>& keep) const {
  Residual stream;
  {
    const at::Tensor table = embedding(parameters);
    parameters.prefetch(unit_of_block(0));
    stream.latest = ops::empty({tokens.numel(), model_.hidden_size}, table.options());
    at::index_select_out(stream.latest, table, 0, tokens);
  }
  for (int64_t index = 0; index < model_.blocks; ++index) {
    const Block current = block(parameters, index);
    parameters.prefetch(unit_of_block(index + 1));
    Activations activations = current.activate(stream, pass);
    stream = current.finish(activations, pass);
    if (keep) keep(index, std::move(activations));
  }
  return stream;
}

at::Tensor Decoder::final_norm(const Head& weights, const Residual& stream) const {
  return ops::rms_norm(stream.latest, weights.norm, model_.norm_epsilon, stream.earlier);
}

at::Tensor Decoder::logits(const Head& weights, const Residual& stream) const {
  return ops::linear(final_norm(weights, stream), weights.matrix);
}

at::Tensor Decoder::embedding(Parameters& parameters) const {
  return parameters.weights(kEmbeddingUnit).view(layout_.front(), hf::kEmbeddingName);
}

Head Decoder::head(Parameters& parameters) const {
  const hf::Unit& unit = layout_.back();
  const UnitWeights weights = parameters.weights(head_unit());
  return {weights.view(unit, "norm.weight"),
          model_.tied_embeddings ? embedding(parameters) : weights.view(unit, hf::kHeadName)};
}

Block Decoder::block(Parameters& parameters, int64_t index) const {
  const int64_t unit = unit_of_block(index);
  return {model_, layout_[unit], index, parameters.weights(unit)};
}

}  // namespace endprompt
