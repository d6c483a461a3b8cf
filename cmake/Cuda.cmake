# Sets ENDPROMPT_HAS_CUDA and, when it is true, defines endprompt_libtorch_cuda.

set(ENDPROMPT_HAS_CUDA OFF)
if(ENDPROMPT_CUDA AND EXISTS ${TORCH_ROOT}/lib/libtorch_cuda.so)
  set(ENDPROMPT_HAS_CUDA ON)
endif()
message(STATUS "CUDA kernels: ${ENDPROMPT_HAS_CUDA}")
if(NOT ENDPROMPT_HAS_CUDA)
  return()
endif()

# A system's nvcc is seldom new enough for GCC 16. NVIDIA's wheels are installed apart from torch,
# which pins the same packages to an older release.
set(nvcc_wheels "cuda-toolkit[cccl,nvcc]==13.5.1")
set(nvcc_folder ${PROJECT_BINARY_DIR}/nvcc)
set(CMAKE_CUDA_COMPILER ${nvcc_folder}/nvidia/cu13/bin/nvcc CACHE FILEPATH "nvcc 13.4 or later")
cmake_path(IS_PREFIX nvcc_folder ${CMAKE_CUDA_COMPILER} fetches_nvcc)
if(fetches_nvcc AND NOT EXISTS ${nvcc_folder}/${nvcc_wheels})
  message(STATUS "Fetching ${nvcc_wheels}")
  file(REMOVE_RECURSE ${nvcc_folder})
  execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --no-warn-conflicts
                          --target ${nvcc_folder} ${nvcc_wheels} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "pip cannot fetch nvcc: set CMAKE_CUDA_COMPILER, or -DENDPROMPT_CUDA=OFF")
  endif()
  file(CREATE_LINK lib ${nvcc_folder}/nvidia/cu13/lib64 SYMBOLIC)  # Where nvcc links from.
  file(TOUCH ${nvcc_folder}/${nvcc_wheels})
endif()

# Machine code for LibTorch's own GPUs, from the first with bf16. There is no PTX, which a driver
# older than nvcc could not load.
set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 90-real 100-real 120-real
    CACHE STRING "GPU architectures to compile for")
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CMAKE_CUDA_STANDARD 23)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)

# The runtime is the wheel's own, so that the process holds one and needs no toolkit to start.
set(wheel_cuda ${site_packages}/nvidia/cu13)
set(wheel_nccl ${site_packages}/nvidia/nccl)
if(NOT EXISTS ${wheel_cuda}/lib/libcudart.so.13)
  message(FATAL_ERROR "${TORCH_ROOT} is not a CUDA 13 wheel; configure with -DENDPROMPT_CUDA=OFF")
endif()
list(APPEND wheel_folders ${wheel_cuda}/lib ${wheel_nccl}/lib)

add_library(endprompt_libtorch_cuda INTERFACE)
target_compile_definitions(endprompt_libtorch_cuda INTERFACE ENDPROMPT_HAS_CUDA)
# Host code reads the headers of the runtime that it loads, and only what they lack from nvcc's.
target_include_directories(endprompt_libtorch_cuda SYSTEM INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${wheel_cuda}/include;${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>")
# libtorch_cuda itself is loaded when a GPU is opened.
target_link_libraries(endprompt_libtorch_cuda INTERFACE
  ${TORCH_ROOT}/lib/libc10_cuda.so ${wheel_cuda}/lib/libcudart.so.13)
