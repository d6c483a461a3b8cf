#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "endprompt/hf/layout.h"

namespace endprompt {

/// The flat fp32 gradient of what a unit trains. A tensor that `unit` lacks gets no gradient.
struct FlatGradient {
  const hf::Unit& unit;
  at::Tensor values;
  /// Its matrices hold garbage and are to be overwritten, which spares clearing and reading them.
  bool blank = false;
};

/// Where a backward pass puts each unit's gradient: it opens the unit, adds to it, and closes it.
class Gradients {
 public:
  virtual ~Gradients() = default;

  /// Only a caller that writes every matrix in full may take a blank one.
  virtual FlatGradient open(int64_t unit, bool may_be_blank) = 0;
  virtual void close(int64_t unit) = 0;
  /// Ends the pass. Only then are the closed units sure to be complete.
  virtual void finish() {}
};

}  // namespace endprompt
