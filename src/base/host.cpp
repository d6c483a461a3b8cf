#include "endprompt/base/host.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <regex>

#include <dlfcn.h>

#include "endprompt/base/file.h"

namespace endprompt {
namespace {

/// The size after `label` in a /proc file that counts in KiB.
int64_t proc_bytes(const char* file, std::string_view label) {
  std::ifstream stream(file);
  int64_t kibibytes = 0;
  for (std::string word; stream >> word;) {
    if (word == label && stream >> kibibytes) break;
  }
  return kibibytes << 10;
}

}  // namespace

int64_t usable_host_memory() {
  int64_t bytes = proc_bytes("/proc/meminfo", "MemTotal:");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    fs::path group = root;
    for (const fs::path& part : fs::path(line.substr(line.find('/')))) {
      group /= part.relative_path();
      int64_t limit = 0;
      if (std::ifstream(group / (unified ? "memory.max" : "memory.limit_in_bytes")) >> limit) {
        bytes = std::min(bytes, limit);
      }
    }
  }
  return bytes;
}

int64_t peak_host_memory() { return proc_bytes("/proc/self/status", "VmHWM:"); }

bool gpu_installed() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  const std::regex card(R"(nvidia\d+)");
  std::error_code unlisted;
  return std::ranges::any_of(fs::directory_iterator("/dev", unlisted), [&](const auto& entry) {
    return std::regex_match(entry.path().filename().string(), card);
  });
}

bool may_have_gpu() { return gpu_installed() || ::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

}  // namespace endprompt
