#pragma once

namespace endprompt {

/// The first NVIDIA driver that runs CUDA 13.
inline constexpr int kOldestDriver = 580;

/// Under an older driver, if NVIDIA's forward-compatibility package is installed, starts this
/// program again with that first in LD_LIBRARY_PATH. Nothing less will do, because cuBLAS has
/// loaded the driver before `main`.
void restart_for_forward_compatibility(char** argv);

}  // namespace endprompt
