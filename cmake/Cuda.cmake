# Sets ENDPROMPT_HAS_CUDA and, when it is true, defines endprompt_libtorch_cuda.

set(ENDPROMPT_HAS_CUDA OFF)
if(ENDPROMPT_CUDA AND EXISTS ${TORCH_ROOT}/lib/libtorch_cuda.so)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin)
  if(CMAKE_CUDA_COMPILER)
    set(ENDPROMPT_HAS_CUDA ON)
  endif()
endif()
message(STATUS "CUDA kernels: ${ENDPROMPT_HAS_CUDA}")
if(NOT ENDPROMPT_HAS_CUDA)
  return()
endif()

# Machine code for A100 and H100, and PTX for whatever is newer.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPU architectures to compile for")
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)

# The runtime is the wheel's own, so that the process holds one and needs no toolkit to start.
file(GLOB wheel_cudart ${TORCH_ROOT}/../nvidia/*/lib/libcudart.so.* ${TORCH_ROOT}/lib/libcudart*.so*)
if(NOT wheel_cudart)
  message(FATAL_ERROR "No libcudart beside ${TORCH_ROOT}; configure with -DENDPROMPT_CUDA=OFF")
endif()
list(GET wheel_cudart 0 wheel_cudart)
cmake_path(NORMAL_PATH wheel_cudart)

add_library(endprompt_libtorch_cuda INTERFACE)
target_compile_definitions(endprompt_libtorch_cuda INTERFACE ENDPROMPT_HAS_CUDA)
target_include_directories(endprompt_libtorch_cuda SYSTEM INTERFACE
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# libtorch_cuda registers its operators as it loads, so it must stay linked though unreferenced.
target_link_libraries(endprompt_libtorch_cuda INTERFACE
  "-Wl,--push-state,--no-as-needed" ${TORCH_ROOT}/lib/libtorch_cuda.so "-Wl,--pop-state"
  ${TORCH_ROOT}/lib/libc10_cuda.so ${wheel_cudart})

# NCCL is the wheel's too. The toolkit's nccl.h compiles, and then corrupts the heap.
cmake_path(SET wheel_nccl NORMALIZE ${TORCH_ROOT}/../nvidia/nccl)
add_library(endprompt_nccl INTERFACE)
target_compile_definitions(endprompt_nccl INTERFACE USE_C10D_NCCL USE_NCCL)
target_compile_options(endprompt_nccl INTERFACE "SHELL:-include ${wheel_nccl}/include/nccl.h")
target_link_libraries(endprompt_nccl INTERFACE ${wheel_nccl}/lib/libnccl.so.2)
