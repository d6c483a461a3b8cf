// A node whose GPUs compute nothing. LibTorch's argument checks, choice of kernels, allocator and
// NCCL calls all run for real; every read from a device gives zeros, and the host crashes if it
// touches device memory. It proves no arithmetic and no speed. Its disk always reports room.
//
//   NULL_GPU_COUNT         GPUs in the node; 1
//   NULL_GPU_SM            their compute capability; 90
//   NULL_GPU_LOG           a folder, in which each rank lists what it does, a line an event
//   NULL_GPU_BROKEN_LINK   a file; NCCL reports a remote error once it exists

#pragma once

#include <cstddef>
#include <string_view>

namespace null_gpu {

inline constexpr size_t kMemoryBytes = 85'029'158'912;  // An H100's, as CUDA reports it.

int setting(const char* name, int fallback);
int compute_capability();

void log(std::string_view event, std::string_view detail = {});
/// The host waits for the device. The log is flushed, so that it is whole after a kill.
void wait();
/// Aborts, on a call that a real device would fail or crash on.
void require(bool condition, const char* what);

/// Addresses, with no memory behind them.
void* reserve_addresses(size_t bytes);
bool on_device(const void* pointer);

/// Counts memory against the card's. False if there is not enough.
bool claim_memory(size_t bytes);
void release_memory(size_t bytes);
size_t free_memory();

}  // namespace null_gpu
