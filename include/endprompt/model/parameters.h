#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

#include "endprompt/hf/layout.h"
#include "endprompt/hf/tensor_source.h"
#include "endprompt/model/adapters.h"

namespace endprompt {

/// Where the decoder gets the flat weights of each unit of its layout.
class Parameters {
 public:
  virtual ~Parameters() = default;

  /// Valid for as long as the caller holds them.
  virtual UnitWeights weights(int64_t unit) = 0;
  /// Says that `weights(unit)` will be called soon.
  virtual void prefetch(int64_t /*unit*/) {}
};

/// Reads the elements `range` of a unit into the start of `flat`, on all cores and a piece at a
/// time.
void load_unit(const hf::TensorSource& source, const hf::Unit& unit, Range range,
               const at::Tensor& flat);

/// A whole model on one device, for inference.
class LoadedParameters : public Parameters {
 public:
  LoadedParameters(const hf::Layout& layout, const hf::TensorSource& source,
                   const at::TensorOptions& options);

  UnitWeights weights(int64_t unit) override { return {units_[unit]}; }

 private:
  std::vector<at::Tensor> units_;
};

}  // namespace endprompt
