// All that the library asks of CUDA directly. The functions exist only where kCompiled is true.

#pragma once

#include <cstdint>
#include <string>

struct CUstream_st;

namespace endprompt::ops::cuda {

#ifdef ENDPROMPT_HAS_CUDA
inline constexpr bool kCompiled = true;
#else
inline constexpr bool kCompiled = false;
#endif

struct Gpu {
  std::string name;
  int64_t memory_bytes;
  int major;
  int minor;
  std::string uuid;
};

std::string describe_build();
/// Returns 0, and sets `why_none`, if CUDA cannot be used.
int device_count(std::string& why_none);
Gpu describe(int index);
void select(int index);
int64_t peak_allocated_bytes(int index);
/// Makes host memory reachable by kernels, at the same address.
void pin(void* address, size_t bytes);
void unpin(void* address) noexcept;
CUstream_st* current_stream();
/// A fault is left for the next call to report.
void synchronize() noexcept;

}  // namespace endprompt::ops::cuda
