#include "ops/cpu/simd.h"
#include "ops/kernels/kernel.h"

namespace endprompt::ops::cpu {
namespace {

/// Below this many elements, waking the other threads costs more than it saves.
constexpr int64_t kWorthSharing = int64_t{1} << 15;

/// The kernel is copied so that the compiler knows no store can change its fields.
template <typename K>
ENDPROMPT_SIMD_CLONES void run_row(K kernel, int64_t row) {
  kernel(row, Team<OneThread>());
}

template <typename K>
void run(const K& kernel, Grid grid) {
#pragma omp parallel for schedule(static) if (grid.rows * grid.width >= kWorthSharing)
  for (int64_t row = 0; row < grid.rows; ++row) run_row(kernel, row);
}

}  // namespace

void launch(const Kernel& kernel, Grid grid) {
  std::visit([&](const auto& chosen) { run(chosen, grid); }, kernel);
}

}  // namespace endprompt::ops::cpu
