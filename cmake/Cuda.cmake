# Sets ENDPROMPT_HAS_CUDA and, when it is true, defines endprompt_libtorch_cuda.

cmake_path(SET wheel_nvidia NORMALIZE ${TORCH_ROOT}/../nvidia)
set(ENDPROMPT_HAS_CUDA OFF)
if(ENDPROMPT_CUDA AND EXISTS ${TORCH_ROOT}/lib/libtorch_cuda.so)
  find_program(CMAKE_CUDA_COMPILER nvcc
               HINTS ${wheel_nvidia}/cu13/bin ENV CUDA_HOME PATH_SUFFIXES bin PATHS /usr/local/cuda/bin)
  if(CMAKE_CUDA_COMPILER)
    set(ENDPROMPT_HAS_CUDA ON)
  endif()
endif()
message(STATUS "CUDA kernels: ${ENDPROMPT_HAS_CUDA}")
if(NOT ENDPROMPT_HAS_CUDA)
  return()
endif()

# NVIDIA's nvcc wheel links from lib64, and ships lib.
if(EXISTS ${wheel_nvidia}/cu13/bin/nvcc AND NOT EXISTS ${wheel_nvidia}/cu13/lib64)
  file(CREATE_LINK lib ${wheel_nvidia}/cu13/lib64 SYMBOLIC)
endif()

# Machine code for A100 and H100, and PTX for whatever is newer.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPU architectures to compile for")
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)

# The runtime is the wheel's own, so that the process holds one and needs no toolkit to start.
string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
file(GLOB wheel_cudart ${wheel_nvidia}/*/lib/libcudart.so.${cuda_major})
if(NOT wheel_cudart)
  message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} is CUDA ${cuda_major}, and the torch wheel is not; "
                      "set CMAKE_CUDA_COMPILER, or configure with -DENDPROMPT_CUDA=OFF")
endif()
# cuDNN compiles its attention kernels with NVRTC, which asks for this library by bare name. It is
# found only if it is already loaded, as `import torch` sees to in Python.
file(GLOB wheel_nvrtc_builtins ${wheel_nvidia}/*/lib/libnvrtc-builtins.so.${cuda_major}.*)

add_library(endprompt_libtorch_cuda INTERFACE)
target_compile_definitions(endprompt_libtorch_cuda INTERFACE ENDPROMPT_HAS_CUDA)
target_include_directories(endprompt_libtorch_cuda SYSTEM INTERFACE
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# libtorch_cuda registers its operators as it loads, so it must stay linked though unreferenced.
target_link_libraries(endprompt_libtorch_cuda INTERFACE
  "-Wl,--push-state,--no-as-needed" ${TORCH_ROOT}/lib/libtorch_cuda.so ${wheel_nvrtc_builtins}
  "-Wl,--pop-state"
  ${TORCH_ROOT}/lib/libc10_cuda.so ${wheel_cudart})

# NCCL is the wheel's too. The toolkit's nccl.h compiles, and then corrupts the heap.
set(wheel_nccl ${wheel_nvidia}/nccl)
add_library(endprompt_nccl INTERFACE)
target_compile_definitions(endprompt_nccl INTERFACE USE_C10D_NCCL USE_NCCL)
target_compile_options(endprompt_nccl INTERFACE "SHELL:-include ${wheel_nccl}/include/nccl.h")
target_link_libraries(endprompt_nccl INTERFACE ${wheel_nccl}/lib/libnccl.so.2)
