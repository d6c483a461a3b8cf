#include "endprompt/train/backprop.h"

#include "endprompt/ops/buffers.h"

namespace endprompt {

at::Tensor backpropagate(const Decoder& decoder, Parameters& parameters,
                         distributed::ShardedGradients& gradients, const Batch& batch,
                         const BackpropOptions& options) {
  const hf::Architecture& model = decoder.architecture();
  const auto upload = [&](const auto& values) { return ops::upload(values, decoder.device()); };
  const auto weights_of = [&](int64_t unit) { return parameters.weights(unit); };
  const auto gradient_of = [&](int64_t unit) { return gradients.open(unit); };
  const at::Tensor tokens = upload(batch.tokens);
  Pass pass = decoder.begin(upload(batch.positions), batch.samples);
  pass.fp8 = options.fp8;

  std::vector<Activations> tape(model.blocks);
  ops::HeadLoss result;
  {
    const Residual stream =
        decoder.forward(parameters, tokens, pass, [&](int64_t block, Activations kept) {
          tape[block] = block < options.recompute ? Activations{kept.input} : std::move(kept);
        });
    const Head head = decoder.head(weights_of);
    parameters.prefetch(Decoder::unit_of_block(model.blocks - 1));
    const Head head_gradient = decoder.head(gradient_of);
    result =
        ops::head_loss(ops::rms_norm(stream.latest, head.norm, model.norm_epsilon, stream.earlier),
                       head.matrix, upload(batch.targets), upload(batch.weights),
                       head_gradient.matrix, options.head_chunk_rows);
    ops::rms_norm_backward(stream.latest, head.norm, model.norm_epsilon,
                           {result.hidden_gradient, head_gradient.norm});
  }
  gradients.close(decoder.head_unit());

  ops::Operand gradient{std::move(result.hidden_gradient)};
  for (int64_t index = model.blocks - 1; index >= 0; --index) {
    const int64_t unit = Decoder::unit_of_block(index);
    const Block block = decoder.block(parameters, index);
    if (index > 0) parameters.prefetch(unit - 1);
    if (index < options.recompute) tape[index] = block.activate({tape[index].input}, pass);
    gradient = block.backward(std::exchange(tape[index], {}), pass, gradient,
                              gradients.open_to_overwrite(unit));
    gradients.close(unit);
  }
  decoder.embedding(gradient_of).index_add_(0, tokens, ops::convert(gradient.values, at::kFloat));
  gradients.close(Decoder::kEmbeddingUnit);
  gradients.settle();
  return result.loss;
}

}  // namespace endprompt
