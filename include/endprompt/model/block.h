#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "endprompt/model/adapters.h"
#include "endprompt/model/gradients.h"
#include "endprompt/ops/attention.h"
#include "endprompt/ops/projection.h"

namespace endprompt {

/// The residual stream [tokens, hidden] is `latest + earlier`. The next norm does the addition, in
/// place in `latest`. `earlier` is undefined where there is nothing to add.
struct Residual {
  at::Tensor latest;
  at::Tensor earlier = {};
};

struct BlockAmax {
  ops::ProjectionAmax qkv, attention_out, gate_up, down;

  void forget_weights() {
    for (ops::ProjectionAmax* each : {&qkv, &attention_out, &gate_up, &down}) each->weight.reset();
  }
};

/// What a forward pass shares among its blocks. Its tokens are `samples` sequences of one length.
struct Pass {
  int64_t samples = 1;
  ops::Rotation rotation;
  std::span<BlockAmax> fp8;  ///< With one for each block, the blocks multiply in fp8.
  /// Packed samples and shifted groups replace this, and inference does with a KV cache.
  std::function<ops::Attended(int64_t block, const ops::Qkv&)> attend =
      [](int64_t /*block*/, const ops::Qkv& inputs) { return ops::attention(inputs); };
};

/// What a block's backward needs. The norms' and SwiGLU's outputs are not among them: the backward
/// kernels read their inputs anyway, and write them again in passing.
struct Activations {
  at::Tensor input;
  at::Tensor qkv;
  ops::Attended attended;
  at::Tensor middle;  ///< The residual stream after attention.
  at::Tensor gate_up;
};

/// One transformer block, as views of a flat buffer.
class Block {
 public:
  Block(const hf::Architecture& model, const hf::Unit& unit, int64_t index,
        const UnitWeights& weights);

  /// Whether `backward` writes each matrix that it has a gradient for in full.
  bool overwrites_gradients() const { return !has_adapters(); }

  /// All of the forward pass but its last product, which recomputation can do without.
  Activations activate(const Residual& stream, const Pass& pass) const;
  Residual finish(const Activations& activations, const Pass& pass) const;

  /// From the gradient of the block's output to that of its input. The weights' go into `flat`.
  ops::Operand backward(Activations activations, const Pass& pass, const ops::Operand& gradient,
                        const FlatGradient& flat) const;

 private:
  struct Views {
    Views(const hf::Unit& unit, const UnitWeights& flat);
    at::Tensor attention_norm, qkv, qkv_bias, q_norm, k_norm, attention_out;
    at::Tensor mlp_norm, gate_up, down;
  };

  /// One of the four matrices: where it is among the views, and its first slot.
  struct Matrix {
    at::Tensor Views::* view;
    ops::ProjectionAmax BlockAmax::* amax;
    const char* first_slot;
  };
  static constexpr Matrix kQkv{&Views::qkv, &BlockAmax::qkv, "q_proj.weight"};
  static constexpr Matrix kOut{&Views::attention_out, &BlockAmax::attention_out, "o_proj.weight"};
  static constexpr Matrix kGateUp{&Views::gate_up, &BlockAmax::gate_up, "gate_proj.weight"};
  static constexpr Matrix kDown{&Views::down, &BlockAmax::down, "down_proj.weight"};

  bool has_adapters() const { return trained_ && trained_->has_adapters(); }
  ops::Projection projection(const Matrix& matrix, const Pass& pass) const;
  /// [tokens, QKV width] as three [tokens, heads, head size].
  ops::Qkv split_heads(const at::Tensor& qkv) const;
  /// From the gradient of attention's output to that of the QKV product.
  at::Tensor attention_backward(const Activations& activations, const Pass& pass,
                                const at::Tensor& gradient, const Views& gradients) const;

  const hf::Architecture& model_;
  const hf::Unit& unit_;
  int64_t index_;
  Views weights_;
  std::optional<TrainedPart> trained_;
};

}  // namespace endprompt
