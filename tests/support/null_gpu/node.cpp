#include "node.h"

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <format>
#include <print>
#include <string>

#include <sys/mman.h>
#include <sys/statvfs.h>

namespace null_gpu {
namespace {

constexpr size_t kContextBytes = size_t{600} << 20;
constexpr size_t kAddressBytes = size_t{1} << 44;
constexpr size_t kPageBytes = size_t{2} << 20;

std::atomic<size_t> claimed = 0;

char* first_address() {
  static char* const first = [] {
    void* start = ::mmap(nullptr, kAddressBytes + kPageBytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED, "room for the device's addresses");
    return static_cast<char*>(start) + -reinterpret_cast<uintptr_t>(start) % kPageBytes;
  }();
  return first;
}

FILE* log_file() {
  static FILE* const file = [] {
    const char* folder = std::getenv("NULL_GPU_LOG");
    if (folder == nullptr) return std::fopen("/dev/null", "we");
    return std::fopen(std::format("{}/{}", folder, setting("RANK", 0)).c_str(), "ae");
  }();
  return file;
}

}  // namespace

int setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

int compute_capability() { return setting("NULL_GPU_SM", 90); }

void log(std::string_view event, std::string_view detail) {
  std::println(log_file(), "{} {}", event, detail);
}

void wait() {
  log("wait");
  std::fflush(log_file());
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::println(stderr, "null GPU: expected {}", what);
  std::abort();
}

void* reserve_addresses(size_t bytes) {
  static std::atomic<size_t> used = 0;
  const size_t offset = used.fetch_add((bytes / kPageBytes + 1) * kPageBytes);
  require(offset + bytes <= kAddressBytes, "fewer reserved addresses");
  return first_address() + offset;
}

bool on_device(const void* pointer) {
  return pointer >= first_address() && pointer < first_address() + kAddressBytes;
}

bool claim_memory(size_t bytes) {
  if (bytes > free_memory()) {
    log("out_of_memory");
    return false;
  }
  log("allocate", std::to_string(claimed += bytes));
  return true;
}

void release_memory(size_t bytes) { log("free", std::to_string(claimed -= bytes)); }

size_t free_memory() { return kMemoryBytes - kContextBytes - claimed; }

}  // namespace null_gpu

/// The node's disk has room for any checkpoint, so that a large model can start. Stop it in time.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the declaration is glibc's.
extern "C" int statvfs(const char* /*path*/, struct statvfs* disk) noexcept {
  *disk = {.f_bsize = 1 << 20, .f_frsize = 1 << 20, .f_blocks = 1 << 30, .f_bavail = 1 << 30};
  return 0;
}
