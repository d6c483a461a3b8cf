// All that differs between the current LibTorch and 2.11, which scripts/bundle.sh builds against.

#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/version.h>

// NOLINTBEGIN(bugprone-macro-parentheses): a header's name takes none.
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR == 11

#define ENDPROMPT_NCCL_HEADER <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace endprompt::distributed {
namespace nccl = c10d;
inline constexpr auto kAllGather = &c10d::Backend::_allgather_base;
inline constexpr auto kReduceScatter = &c10d::Backend::_reduce_scatter_base;
}  // namespace endprompt::distributed

#else

#define ENDPROMPT_NCCL_HEADER <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>

namespace c10d::nccl2 {}

namespace endprompt::distributed {
namespace nccl = c10d::nccl2;
inline constexpr auto kAllGather = &c10d::Backend::all_gather_single;
inline constexpr auto kReduceScatter = &c10d::Backend::reduce_scatter_single;
}  // namespace endprompt::distributed

#endif
// NOLINTEND(bugprone-macro-parentheses)
