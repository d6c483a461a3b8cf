#pragma once

#include <chrono>

#include "distributed/libtorch_versions.h"
#include "endprompt/distributed/world.h"

namespace endprompt::distributed {

/// The backends' own limit is out of the way: the watchdog keeps time, and can name the rank.
inline constexpr std::chrono::hours kBackendTimeout{24 * 8};

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

/// Waits for the other ranks. It is in libendprompt_nccl.so, which only a build with CUDA has.
extern "C" c10d::Backend* endprompt_make_nccl(const World& world, c10::Device device,
                                              const c10::intrusive_ptr<c10d::Store>& store);

}  // namespace endprompt::distributed
