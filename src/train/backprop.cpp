#include "endprompt/train/backprop.h"

#include "endprompt/ops/buffers.h"

namespace endprompt {
namespace {

Pass begin_pass(const Decoder& decoder, const Batch& batch, const BackpropOptions& options) {
  Pass pass = decoder.begin(ops::upload(batch.positions, decoder.device()), batch.samples);
  pass.fp8 = options.fp8;
  std::vector<ops::Segments> segments;
  segments.reserve(batch.attention_bounds.size());
  for (const auto& bounds : batch.attention_bounds) segments.emplace_back(bounds, decoder.device());
  pass.attend = [segments](int64_t /*block*/, const ops::Qkv& inputs) {
    return ops::attention(inputs, segments);
  };
  return pass;
}

ops::HeadLoss head_loss(const Decoder& decoder, const Head& head, const Residual& stream,
                        const Batch& batch, const at::Tensor& matrix_gradient,
                        const BackpropOptions& options) {
  return ops::head_loss(
      ops::rms_norm(stream.latest, head.norm, decoder.architecture().norm_epsilon, stream.earlier),
      head.matrix, ops::upload(batch.targets, decoder.device()),
      ops::upload(batch.weights, decoder.device()), matrix_gradient, options.head_chunk_rows);
}

}  // namespace

at::Tensor backpropagate(const Decoder& decoder, Parameters& parameters,
                         distributed::ShardedGradients& gradients, const Batch& batch,
                         const BackpropOptions& options) {
  const hf::Architecture& model = decoder.architecture();
  const auto weights_of = [&](int64_t unit) { return parameters.weights(unit); };
  const auto gradient_of = [&](int64_t unit) { return gradients.open(unit); };
  const at::Tensor tokens = ops::upload(batch.tokens, decoder.device());
  const Pass pass = begin_pass(decoder, batch, options);

  std::vector<Activations> tape(model.blocks);
  ops::HeadLoss result;
  {
    const Residual stream =
        decoder.forward(parameters, tokens, pass, [&](int64_t block, Activations kept) {
          tape[block] = block < options.recompute ? Activations{kept.input} : std::move(kept);
        });
    const Head head = decoder.head(weights_of);
    parameters.prefetch(Decoder::unit_of_block(model.blocks - 1));
    const Head head_gradient = decoder.head(gradient_of, parameters.adapters());
    result = head_loss(decoder, head, stream, batch, head_gradient.matrix, options);
    ops::rms_norm_backward(stream.latest, head.norm, model.norm_epsilon,
                           {result.hidden_gradient, head_gradient.norm});
  }
  gradients.close(decoder.head_unit());

  ops::Operand gradient{std::move(result.hidden_gradient)};
  for (int64_t index = model.blocks - 1; index >= 0; --index) {
    const int64_t unit = Decoder::unit_of_block(index);
    const Block block = decoder.block(parameters, index);
    const Adapters* adapters = parameters.adapters();
    if (index > 0) parameters.prefetch(unit - 1);
    if (index < options.recompute) tape[index] = block.activate({tape[index].input}, pass);
    gradient = block.backward(std::exchange(tape[index], {}), pass, gradient,
                              adapters != nullptr ? FlatGradient{gradients.open(unit)}
                                                  : gradients.open_to_overwrite(unit),
                              adapters);
    gradients.close(unit);
  }
  decoder.embedding(gradient_of).index_add_(0, tokens, ops::convert(gradient.values, at::kFloat));
  gradients.close(Decoder::kEmbeddingUnit);
  gradients.settle();
  return result.loss;
}

at::Tensor loss_of(const Decoder& decoder, Parameters& parameters, const Batch& batch,
                   const BackpropOptions& options) {
  const Residual stream = decoder.forward(parameters, ops::upload(batch.tokens, decoder.device()),
                                          begin_pass(decoder, batch, options));
  const Head head = decoder.head([&](int64_t unit) { return parameters.weights(unit); });
  return head_loss(decoder, head, stream, batch, {}, options).loss;
}

}  // namespace endprompt
