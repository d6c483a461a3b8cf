// What the machine has, as far as the system tells.

#pragma once

#include <cstdint>

namespace endprompt {

/// The machine's memory, or less where a container or a batch scheduler caps this process's control
/// group or a parent of it.
int64_t usable_host_memory();

/// The most that this process has held resident.
int64_t peak_host_memory();

/// Whether the machine has a GPU that the user has not hidden.
bool gpu_installed();

/// False only where CUDA is sure to find nothing, which this tells without starting it.
bool may_have_gpu();

}  // namespace endprompt
