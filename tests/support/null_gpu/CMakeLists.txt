# bin/endprompt_null_gpu: the program, on GPUs that compute nothing. See node.h.

# Under the driver's name and first in line, it gets the calls meant for NVIDIA's libraries.
add_library(null_gpu SHARED driver.cpp libraries.cpp node.cpp runtime.cpp successes.cpp)
set_target_properties(null_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD OFF
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(null_gpu SYSTEM PRIVATE
  ${wheel_cuda}/include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${wheel_nccl}/include
  ${site_packages}/nvidia/cudnn/include)
file(CREATE_LINK libcuda.so.1 ${CMAKE_CURRENT_BINARY_DIR}/libnvidia-ml.so.1 SYMBOLIC)

list(APPEND CMAKE_INSTALL_RPATH ${CMAKE_CURRENT_BINARY_DIR})
add_executable(endprompt_null_gpu startup_check.cpp)
target_link_libraries(endprompt_null_gpu PRIVATE
  "-Wl,--push-state,--no-as-needed" null_gpu "-Wl,--pop-state" endprompt_cli endprompt_libtorch_commands)
