#include "ops/cuda/libraries.h"

#include <format>
#include <stdexcept>

#include <dlfcn.h>
#include <link.h>

#include "endprompt/base/file.h"

namespace endprompt::ops::cuda {
namespace {

/// Once a library is loaded, whoever asks for its name gets that one.
void load(const fs::path& pattern) {
  for (const fs::path& library : glob_paths(pattern)) ::dlopen(library.c_str(), RTLD_LAZY);
}

fs::path folder_of(const char* loaded) {
  const link_map* library = nullptr;
  if (void* handle = ::dlopen(loaded, RTLD_LAZY | RTLD_NOLOAD))
    ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library));
  if (library == nullptr) throw std::runtime_error(std::format("{} is not loaded", loaded));
  return fs::path(library->l_name).parent_path();
}

/// cuDNN and NVRTC would look for their parts in LD_LIBRARY_PATH first, and mix two releases.
void load_library_parts() {
  const fs::path cudnn = folder_of("libcudnn.so.9");
  for (const char* part : {"graph", "ops", "*"})  // The rest need the first two.
    load(cudnn / std::format("libcudnn_{}.so.9", part));
  const fs::path cuda = folder_of("libcudart.so.13");  // Not every LibTorch links NVRTC.
  for (const char* library : {"libnvrtc.so.13", "libnvrtc-builtins.so.*", "libnvJitLink.so.*"})
    load(cuda / library);
}

}  // namespace

void load_libtorch_cuda() {
  if (::dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_GLOBAL) == nullptr)
    throw std::runtime_error(::dlerror());
  load_library_parts();
}

}  // namespace endprompt::ops::cuda
