#include "endprompt/model/backprop.h"

#include "endprompt/ops/buffers.h"
#include "model/views.h"

namespace endprompt {
namespace {

/// Interleaved documents are amplified, and the packed chats beside them are kept apart.
ops::Attended attend_to_mixed(const Batch& batch, const ops::Qkv& inputs) {
  const int64_t length = inputs.q.size(1);
  return ops::attend_by_sample(inputs, [&](size_t index, const ops::Qkv& sample) {
    const int64_t start = static_cast<int64_t>(index) * length;
    std::vector<int64_t> bounds;
    for (const int64_t bound : batch.attention_bounds.front()) {
      if (bound >= start && bound <= start + length) bounds.push_back(bound - start);
    }
    if (bounds.size() > 2)
      return ops::segmented_attention(sample, std::array{ops::Segments(bounds, sample.q.device())});
    return ops::amplified_attention(sample, std::span(batch.documents).subspan(start, length),
                                    batch.amplification);
  });
}

Pass begin_pass(const Decoder& decoder, const Batch& batch, const BackpropOptions& options) {
  Pass pass = decoder.begin(ops::upload(batch.positions, decoder.device()), batch.samples);
  pass.fp8 = options.fp8;
  if (batch.amplification > 1) {
    pass.attend = [&batch](int64_t /*block*/, const ops::Qkv& inputs) {
      return batch.attention_bounds.empty()
                 ? ops::amplified_attention(inputs, batch.documents, batch.amplification)
                 : attend_to_mixed(batch, inputs);
    };
    return pass;
  }
  if (batch.attention_bounds.empty()) return pass;
  std::vector<ops::Segments> segments;
  segments.reserve(batch.attention_bounds.size());
  for (const auto& bounds : batch.attention_bounds) segments.emplace_back(bounds, decoder.device());
  pass.attend = [segments](int64_t /*block*/, const ops::Qkv& inputs) {
    return ops::segmented_attention(inputs, segments);
  };
  return pass;
}

/// It is undefined if that tensor does not train.
at::Tensor open_gradient(Gradients& gradients, int64_t unit, std::string_view name) {
  const FlatGradient flat = gradients.open(unit, /*may_be_blank=*/false);
  return view_of(flat.unit, flat.values, name);
}

at::Tensor open_embedding_gradient(Gradients& gradients) {
  return open_gradient(gradients, Decoder::kEmbeddingUnit, hf::kEmbeddingName);
}

Head open_head_gradient(const Decoder& decoder, Gradients& gradients) {
  return {open_gradient(gradients, decoder.head_unit(), "norm.weight"),
          decoder.architecture().tied_embeddings
              ? open_embedding_gradient(gradients)
              : open_gradient(gradients, decoder.head_unit(), hf::kHeadName)};
}

}  // namespace

at::Tensor backpropagate(const Decoder& decoder, Parameters& parameters, Gradients& gradients,
                         const Batch& batch, const ops::Loss& loss,
                         const BackpropOptions& options) {
  const hf::Architecture& model = decoder.architecture();
  const at::Tensor tokens = ops::upload(batch.tokens, decoder.device());
  const Pass pass = begin_pass(decoder, batch, options);

  std::vector<Activations> tape(model.blocks);
  ops::HeadLoss result;
  {
    const Residual stream =
        decoder.forward(parameters, tokens, pass, [&](int64_t block, Activations kept) {
          tape[block] = block < options.recompute ? Activations{kept.input} : std::move(kept);
        });
    const Head head = decoder.head(parameters);
    parameters.prefetch(Decoder::unit_of_block(model.blocks - 1));
    const Head head_gradient = open_head_gradient(decoder, gradients);
    result = ops::head_loss(decoder.final_norm(head, stream), head.matrix, loss,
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
                              gradients.open(unit, block.overwrites_gradients()));
    gradients.close(unit);
  }
  if (const at::Tensor table = open_embedding_gradient(gradients); table.defined())
    table.index_add_(0, tokens, ops::convert(gradient.values, at::kFloat));
  gradients.close(Decoder::kEmbeddingUnit);
  gradients.finish();
  return result.loss;
}

HeadInput head_input(const Decoder& decoder, Parameters& parameters, const Batch& batch,
                     const BackpropOptions& options) {
  const Residual stream = decoder.forward(parameters, ops::upload(batch.tokens, decoder.device()),
                                          begin_pass(decoder, batch, options));
  const Head head = decoder.head(parameters);
  return {decoder.final_norm(head, stream), head.matrix};
}

at::Tensor loss_of(const HeadInput& input, const ops::Loss& loss, int64_t chunk_rows) {
  return ops::head_loss_alone(input.hidden, input.matrix, loss, chunk_rows);
}

}  // namespace endprompt
