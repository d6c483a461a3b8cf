// Alone in its file, so that the program which the tests run on the null GPU can link its own.

#include <format>

#include "endprompt/ops/self_check.h"

namespace endprompt::ops {

void require_agreement(const Comparison& check, c10::Device device) {
  if (check.passed()) return;
  throw std::runtime_error(std::format(
      "{} differs from its reference by {:.1e} on {} (limit {:.1e}); see `endprompt doctor`",
      check.op, check.error, device.str(), check.tolerance));
}

}  // namespace endprompt::ops
