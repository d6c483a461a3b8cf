#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

#include "endprompt/hf/layout.h"

namespace endprompt {

/// The adapters among one unit's trained weights.
struct Adapters {
  const hf::Unit* unit;  ///< How `weights` is laid out.
  at::Tensor weights;
  double scale;

  /// For y = x W^T, where W stacks the model's matrices from `first` on, adds the gradients of
  /// their adapters to the flat fp32 `gradient`. Matrices without adapters are passed over.
  void add_gradients(const hf::Slot* first, const at::Tensor& x, const at::Tensor& y_gradient,
                     const at::Tensor& gradient) const;
};

/// One unit's weights as the forward pass uses them.
struct UnitWeights {
  at::Tensor flat;
  std::optional<Adapters> adapters;  ///< Already merged into `flat`; the backward needs them.
};

/// Lays a unit's trained weights over its frozen ones, and adds its adapters' products. That costs
/// far less than a low-rank product with every token would, and leaves one forward pass, on the
/// very weights that are exported. A unit without adapters is merged in place, in `frozen`.
UnitWeights merge_unit(const hf::TrainingLayout& layout, int64_t unit, const at::Tensor& frozen,
                       const at::Tensor& trained);

}  // namespace endprompt
