#pragma once

#include <chrono>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "endprompt/distributed/world.h"

namespace endprompt::distributed {

/// The backends' own limit is out of the way: the watchdog keeps time, and can name the rank.
inline constexpr std::chrono::hours kBackendTimeout{24 * 8};

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

/// Defined only in a build with CUDA.
BackendPointer make_nccl(const World& world, const c10::intrusive_ptr<c10d::Store>& store);

}  // namespace endprompt::distributed
