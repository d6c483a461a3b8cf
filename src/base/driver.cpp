#include "endprompt/base/driver.h"

#include <charconv>
#include <cstdlib>
#include <fstream>

#include <unistd.h>

#include "endprompt/base/file.h"
#include "endprompt/base/process.h"

namespace endprompt {
namespace {

std::optional<fs::path> forward_compatibility_folder() {
  // Where a toolkit module, conda and the system's package manager put it.
  for (const fs::path& folder :
       {fs::path(environment("CUDA_HOME").value_or("/")) / "compat",
        fs::path(environment("CONDA_PREFIX").value_or("/")) / "cuda-compat",
        fs::path("/usr/local/cuda*/compat")}) {
    for (const fs::path& driver : glob_paths(folder / "libcuda.so.*.*")) {
      const std::string version = driver.filename().native().substr(std::size("libcuda.so"));
      int release = 0;
      std::from_chars(version.data(), version.data() + version.size(), release);
      if (release >= kOldestDriver) return driver.parent_path();
    }
  }
  return std::nullopt;
}

}  // namespace

void restart_for_forward_compatibility(char** argv) {
  int installed = 0;
  if (!(std::ifstream("/sys/module/nvidia/version") >> installed) || installed >= kOldestDriver)
    return;
  const auto folder = forward_compatibility_folder();
  const auto path = environment("LD_LIBRARY_PATH");
  if (!folder || (path && path->starts_with(folder->native()))) return;
  ::setenv("LD_LIBRARY_PATH", (folder->native() + (path ? ':' + *path : "")).c_str(),
           /*replace=*/1);
  ::execv(own_program().c_str(), argv);
}

}  // namespace endprompt
