#include "endprompt/model/parameters.h"

#include "endprompt/base/parallel.h"
#include "endprompt/ops/buffers.h"

namespace endprompt {

void load_unit(const hf::TensorSource& source, const hf::Unit& unit, Range range,
               const at::Tensor& flat) {
  constexpr int64_t kTaskElements = int64_t{1} << 18;
  parallel_tasks(ceil_div(range.size(), kTaskElements), [&](int64_t task) {
    const int64_t begin = range.begin + task * kTaskElements;
    for (const hf::Slot& slot : unit.slots) {
      const Range part = slot.range.overlap(range).overlap({begin, begin + kTaskElements});
      if (part.empty()) continue;
      const at::Tensor target = flat.narrow(0, part.begin - range.begin, part.size());
      const bool in_place = flat.is_cpu() && flat.scalar_type() == at::kFloat;
      const at::Tensor values = in_place ? target : ops::empty({part.size()}, at::kFloat);
      source.read(slot.name, part.begin - slot.range.begin,
                  std::span(values.data_ptr<float>(), part.size()));
      if (!in_place) ops::send(values, target);
    }
  });
}

LoadedParameters::LoadedParameters(const hf::Layout& layout, const hf::TensorSource& source,
                                   const at::TensorOptions& options) {
  for (const hf::Unit& unit : layout) {
    load_unit(source, unit, {0, unit.size()},
              units_.emplace_back(ops::empty({unit.size()}, options)));
  }
}

}  // namespace endprompt
