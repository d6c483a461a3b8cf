#pragma once

#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "endprompt/model/gradients.h"
#include "endprompt/ops/buffers.h"

namespace endprompt::test {

/// The gradient of the tensors in a layout, on one device.
class WholeGradients : public Gradients {
 public:
  WholeGradients(hf::Layout layout, c10::Device device) : layout_(std::move(layout)) {
    for (const hf::Unit& unit : layout_) units_.push_back(ops::zeros({unit.size()}, device));
  }

  FlatGradient open(int64_t unit, bool /*may_be_blank*/) override {
    return {layout_[unit], units_[unit]};
  }
  void close(int64_t /*unit*/) override {}

  std::map<std::string, at::Tensor> by_name() const {
    std::map<std::string, at::Tensor> tensors;
    for (const auto& [unit, flat] : std::views::zip(layout_, units_)) {
      for (const hf::Slot& slot : unit.slots)
        tensors[slot.name] = flat.slice(0, slot.range.begin, slot.range.end).view(slot.shape);
    }
    return tensors;
  }

 private:
  hf::Layout layout_;
  std::vector<at::Tensor> units_;
};

}  // namespace endprompt::test
