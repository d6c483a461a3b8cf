// What the ranks of a job have, and have in common.

#pragma once

#include <c10/core/Device.h>

#include "endprompt/distributed/job.h"
#include "endprompt/plan/memory_plan.h"

namespace endprompt {

/// Refuses two ranks on one GPU, which NCCL would report far less clearly.
c10::Device open_own_device(Auto<DeviceKind> wanted, distributed::Job& job);

/// All ranks must make the same plan, so it goes by the smallest of them.
Hardware shared_hardware(c10::Device device, distributed::Job& job);

/// Refuses an `output` that is not one folder for all ranks. It leaves nothing behind.
void require_shared_folder(const fs::path& output, distributed::Job& job);

}  // namespace endprompt
