#include "endprompt/model/adapters.h"

#include "endprompt/ops/buffers.h"
#include "endprompt/ops/matmul.h"
#include "model/views.h"

namespace endprompt {

using at::Tensor;

void Adapters::merge_into(const hf::Unit& model, const Tensor& flat) const {
  for (const hf::Slot& slot : model.slots) {
    const Tensor target = view_of(model, flat, slot.name);
    if (const Tensor own = view_of(unit, weights, slot.name); own.defined()) target.copy_(own);
    if (const Tensor b = view_of(unit, weights, hf::lora_b_of(slot.name));
        b.defined() && target.dim() == 2) {
      ops::matmul_add(target, b.mul(scale), view_of(unit, weights, hf::lora_a_of(slot.name)));
    }
  }
}

void Adapters::add_gradients(const hf::Slot* first, const Tensor& x, const Tensor& y_gradient,
                             const Tensor& gradient) const {
  for (int64_t column = 0; column < y_gradient.size(1); column += first++->shape[0]) {
    const std::string a = hf::lora_a_of(first->name);
    const std::string b = hf::lora_b_of(first->name);
    if (unit.find(a) == nullptr) continue;
    const Tensor own = y_gradient.narrow(1, column, first->shape[0]);
    ops::matmul_add(view_of(unit, gradient, b), own.t(),
                    ops::linear(x, view_of(unit, weights, a)).mul_(scale));
    ops::matmul_add(view_of(unit, gradient, a),
                    ops::matmul(own, view_of(unit, weights, b)).mul_(scale).t(), x);
  }
}

Tensor AdaptedParameters::weights(int64_t unit) {
  if (unit == 0) return trained_.weights(unit);
  Tensor flat = frozen_.weights(unit - 1);
  // The head has no adapters, and the frozen copy of its norm is never read, so it needs no copy.
  if (unit + 1 < std::ssize(model_)) flat = ops::empty(flat.sizes(), flat.options()).copy_(flat);
  latest_.emplace(Adapters{layout_[unit], trained_.weights(unit), scale_})
      .merge_into(model_[unit], flat);
  return flat;
}

void AdaptedParameters::prefetch(int64_t unit) {
  if (unit > 0) frozen_.prefetch(unit - 1);
  trained_.prefetch(unit);
}

}  // namespace endprompt
