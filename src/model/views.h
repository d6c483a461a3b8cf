#pragma once

#include <string_view>

#include <ATen/core/Tensor.h>

#include "endprompt/hf/layout.h"

namespace endprompt {

/// The slots from `first` to `last`, stacked along their first dimension, as a view of a unit's
/// buffer. It is undefined if the model has no such slot.
inline at::Tensor view_of(const hf::Unit& unit, const at::Tensor& flat, std::string_view first,
                          std::string_view last = {}) {
  const hf::Slot* from = unit.find(first);
  if (from == nullptr) return {};
  const at::Tensor part =
      flat.slice(0, from->range.begin, (last.empty() ? from : unit.find(last))->range.end);
  return from->shape.size() == 1 ? part : part.view({-1, from->shape[1]});
}

}  // namespace endprompt
