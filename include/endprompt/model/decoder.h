#pragma once

#include <cstdint>
#include <functional>

#include "endprompt/model/block.h"
#include "endprompt/model/parameters.h"
#include "endprompt/model/rotary.h"

namespace endprompt {

/// The final norm and the output matrix, of the weights or of their gradient.
struct Head {
  at::Tensor norm;
  at::Tensor matrix;
};

/// The LLaMA-family decoder: one forward pass for training and inference. It holds no weights.
class Decoder {
 public:
  static constexpr int64_t kEmbeddingUnit = 0;
  static constexpr int64_t unit_of_block(int64_t block) { return block + 1; }
  int64_t head_unit() const { return unit_of_block(model_.blocks); }

  /// `logit_gain` multiplies attention's logits: to try a query gain that the weights do not have,
  /// or to undo one that they do.
  Decoder(const hf::Architecture& model, c10::Device device, double logit_gain = 1);

  const hf::Architecture& architecture() const { return model_; }
  c10::Device device() const { return device_; }
  const hf::Layout& layout() const { return layout_; }

  /// `positions` is int64 [samples * length].
  Pass begin(const at::Tensor& positions, int64_t samples) const {
    return {samples, rotary_.angles(positions)};
  }

  /// Embeds `tokens`, int64 [samples * length], and runs every block, offering each one's
  /// activations to `keep`.
  Residual forward(Parameters& parameters, const at::Tensor& tokens, const Pass& pass,
                   const std::function<void(int64_t block, Activations)>& keep = {}) const;

  at::Tensor final_norm(const Head& weights, const Residual& stream) const;
  /// [tokens, vocabulary], for a stream of as few tokens as the caller needs.
  at::Tensor logits(const Head& weights, const Residual& stream) const;

  Head head(Parameters& parameters) const;
  Block block(Parameters& parameters, int64_t index) const;

 private:
  at::Tensor embedding(Parameters& parameters) const;

  hf::Architecture model_;
  hf::Layout layout_;
  c10::Device device_;
  Rotary rotary_;
};

}  // namespace endprompt
