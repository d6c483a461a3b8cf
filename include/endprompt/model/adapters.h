#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

#include "endprompt/hf/layout.h"

namespace endprompt {

/// What trains of a unit that does not train whole: some of its tensors, and any adapters.
struct TrainedPart {
  const hf::Unit* unit;  ///< How `weights` is laid out.
  at::Tensor weights;
  double adapter_scale;

  bool has_adapters() const;
  /// For y = x W^T, where W stacks the model's matrices from `first` on, adds the gradients of
  /// their adapters to the flat fp32 `gradient`. Matrices without adapters are passed over.
  void add_adapter_gradients(const hf::Slot* first, const at::Tensor& x,
                             const at::Tensor& y_gradient, const at::Tensor& gradient) const;
};

/// One unit's weights as the forward pass uses them.
struct UnitWeights {
  at::Tensor flat;
  /// Its tensors take the place of those in `flat`. Its adapters are already merged there.
  std::optional<TrainedPart> trained;

  /// The slots of `unit` from `first` to `last`, stacked. It is undefined if there are none.
  at::Tensor view(const hf::Unit& unit, std::string_view first, std::string_view last = {}) const;
};

/// Lays a unit's trained weights over its frozen ones, which stay as they are. Adapters are added
/// to a copy: that costs far less than a low-rank product with every token would, and leaves one
/// forward pass, on the very weights that are exported.
UnitWeights merge_unit(const hf::TrainingLayout& layout, int64_t unit, const at::Tensor& frozen,
                       const at::Tensor& trained);

}  // namespace endprompt
