#include "endprompt/model/adapters.h"

#include "endprompt/hf/lora.h"
#include "endprompt/ops/buffers.h"
#include "endprompt/ops/matmul.h"
#include "model/views.h"

namespace endprompt {

using at::Tensor;

bool TrainedPart::has_adapters() const { return unit->find(hf::kLoraB) != nullptr; }

void TrainedPart::add_adapter_gradients(const hf::Slot* first, const Tensor& x,
                                        const Tensor& y_gradient, const Tensor& gradient) const {
  for (int64_t column = 0; column < y_gradient.size(1); column += first++->shape[0]) {
    const std::string a = hf::lora_a_of(first->name);
    const std::string b = hf::lora_b_of(first->name);
    if (unit->find(a) == nullptr) continue;
    const Tensor own = y_gradient.narrow(1, column, first->shape[0]);
    ops::matmul_add(view_of(*unit, gradient, b), own.t(),
                    ops::linear(x, view_of(*unit, weights, a)).mul_(adapter_scale));
    ops::matmul_add(view_of(*unit, gradient, a),
                    ops::matmul(own, view_of(*unit, weights, b)).mul_(adapter_scale).t(), x);
  }
}

Tensor UnitWeights::view(const hf::Unit& unit, std::string_view first,
                         std::string_view last) const {
  if (trained && trained->unit->find(first) != nullptr)
    return view_of(*trained->unit, trained->weights, first, last);
  return view_of(unit, flat, first, last);
}

UnitWeights merge_unit(const hf::TrainingLayout& layout, int64_t unit, const Tensor& frozen,
                       const Tensor& trained) {
  const hf::Unit& model = layout.model[unit];
  const hf::Unit& own = layout.trained[unit];
  const TrainedPart part{&own, trained, layout.adapter_scale};
  if (!part.has_adapters()) return {frozen, part};
  UnitWeights result{ops::empty(frozen.sizes(), frozen.options()).copy_(frozen), part};
  for (const hf::Slot& slot : model.slots) {
    const Tensor target = view_of(model, result.flat, slot.name);
    if (const Tensor b = view_of(own, trained, hf::lora_b_of(slot.name));
        b.defined() && target.dim() == 2) {
      ops::matmul_add(target, b.mul(layout.adapter_scale),
                      view_of(own, trained, hf::lora_a_of(slot.name)));
    }
  }
  return result;
}

}  // namespace endprompt
