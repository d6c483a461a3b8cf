#pragma once

#include "endprompt/hf/lora.h"
#include "endprompt/model/parameters.h"

namespace endprompt {

/// One unit's trained weights under LoRA.
struct Adapters {
  const hf::Unit& unit;
  at::Tensor weights;
  double scale;

  /// Adds the adapters to the frozen weights in `flat`, and overwrites its norms.
  void merge_into(const hf::Unit& model, const at::Tensor& flat) const;

  /// For y = x W^T, where W stacks the model's matrices from `first` on, adds the gradients of
  /// their adapters to the flat fp32 `gradient`. Matrices without adapters are passed over.
  void add_gradients(const hf::Slot* first, const at::Tensor& x, const at::Tensor& y_gradient,
                     const at::Tensor& gradient) const;
};

/// A model whose adapters are merged in as each unit is fetched. That costs far less than a
/// low-rank product with every token would, and leaves one forward pass, on the very weights that
/// are exported.
class AdaptedParameters : public Parameters {
 public:
  /// `frozen` has no embedding, so its units are counted from the first block.
  AdaptedParameters(const hf::Layout& model, const Config::Lora& lora, Parameters& frozen,
                    Parameters& trained)
      : model_(model),
        layout_(hf::trained_layout(model, lora.rank)),
        scale_(lora.scale()),
        frozen_(frozen),
        trained_(trained) {}

  at::Tensor weights(int64_t unit) override;
  void prefetch(int64_t unit) override;
  const Adapters* adapters() const override { return &latest_.value(); }

 private:
  const hf::Layout& model_;
  hf::Layout layout_;
  double scale_;
  Parameters& frozen_;
  Parameters& trained_;
  std::optional<Adapters> latest_;
};

}  // namespace endprompt
