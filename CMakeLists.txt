cmake_minimum_required(VERSION 4.4)
project(endprompt VERSION 0.3.0 LANGUAGES CXX)

include(CheckCXXSourceCompiles)  # Asks the library, so that clang can build on it for fuzzing.
check_cxx_source_compiles("#include <version>
  static_assert(_GLIBCXX_RELEASE >= 16);
  int main() {}" gcc_is_current)
if(NOT gcc_is_current)
  unset(gcc_is_current CACHE)
  message(FATAL_ERROR "endprompt needs GCC 16, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}: set CXX, or run scripts/setup.sh --conda")
endif()

option(ENDPROMPT_CUDA "Compile the CUDA kernels, with an nvcc that is fetched for them" ON)
option(ENDPROMPT_STRICT "Make warnings errors, nvcc's register spills included" OFF)
option(CMAKE_UNITY_BUILD "Compile several files of a layer at once, which is three times as fast" ON)
option(ENDPROMPT_TESTS "Build the unit tests" ON)

set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# The layers also make up a shared library.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR ${ENDPROMPT_STRICT})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

include(cmake/Dependencies.cmake)
include(cmake/LibTorch.cmake)
include(cmake/Cuda.cmake)
include(cmake/RunPath.cmake)
include(cmake/Layers.cmake)

endprompt_layer(base USES spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash
                          PkgConfig::utf8proc OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
endprompt_layer(config USES endprompt_base PkgConfig::yaml)
endprompt_layer(tokenizer USES endprompt_base PkgConfig::pcre2 PkgConfig::sentencepiece)
endprompt_layer(hf USES endprompt_config endprompt_libtorch_headers)
include(cmake/Python.cmake)
endprompt_layer(data USES endprompt_hf endprompt_tokenizer BZip2::BZip2 PkgConfig::lzma
                          PkgConfig::rapidjson PkgConfig::zlib PkgConfig::zstd)
include(cmake/Tables.cmake)

endprompt_layer(ops USES endprompt_config endprompt_libtorch)
# Neither flag changes a result. Without them, GCC vectorises no loop with sqrtf, expf or a select.
target_compile_options(endprompt_ops PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")
set_property(SOURCE src/ops/startup_check.cpp src/ops/cpu/launch.cpp src/ops/cuda/launch.cu
             PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(ENDPROMPT_HAS_CUDA)
  target_sources(endprompt_ops PRIVATE src/ops/cuda/launch.cu src/ops/cuda/libraries.cpp
                                       src/ops/cuda/runtime.cpp)
  target_link_libraries(endprompt_ops PUBLIC endprompt_libtorch_cuda)
  target_compile_options(endprompt_ops PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0;--expt-relaxed-constexpr;-Xptxas=-warn-spills,-warn-lmem-usage>")
  endprompt_module(cublas src/ops/cuda/scaled_product.cpp)
  target_link_libraries(endprompt_cublas PRIVATE endprompt_libtorch_cuda
                        ${wheel_cuda}/lib/libcublasLt.so.13)
  add_dependencies(endprompt_ops endprompt_cublas)
endif()

endprompt_layer(model USES endprompt_data endprompt_hf endprompt_ops)

endprompt_layer(distributed USES endprompt_ops)
target_compile_definitions(endprompt_distributed PRIVATE USE_DISTRIBUTED USE_C10D_GLOO)
target_include_directories(endprompt_distributed SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/gloo_headers)
if(ENDPROMPT_HAS_CUDA)
  endprompt_module(nccl src/distributed/cuda/nccl.cpp)
  target_compile_definitions(endprompt_nccl PRIVATE USE_DISTRIBUTED USE_C10D_NCCL USE_NCCL)
  # NCCL is the wheel's too. The toolkit's nccl.h compiles, and then corrupts the heap.
  target_include_directories(endprompt_nccl SYSTEM PRIVATE ${wheel_nccl}/include)
  target_link_libraries(endprompt_nccl PRIVATE endprompt_libtorch endprompt_libtorch_cuda
                        ${TORCH_ROOT}/lib/libtorch_cuda.so ${wheel_nccl}/lib/libnccl.so.2)
  add_dependencies(endprompt_distributed endprompt_nccl)
endif()

endprompt_layer(store USES endprompt_hf)
endprompt_layer(plan USES endprompt_data endprompt_store)
endprompt_layer(infer USES endprompt_model endprompt_plan)
endprompt_layer(eval USES endprompt_distributed endprompt_infer)
endprompt_layer(train USES endprompt_eval)
endprompt_layer(commands USES endprompt_train)
configure_file(cmake/version.h.in generated/endprompt/version.h)
target_include_directories(endprompt_commands PUBLIC ${PROJECT_BINARY_DIR}/generated)

include(cmake/Programs.cmake)
include(cmake/Install.cmake)

if(ENDPROMPT_TESTS)
  # The paths of a processor without AVX-512.
  add_test(NAME ops_avx2 COMMAND ops_test)
  set_tests_properties(ops_avx2 PROPERTIES ENVIRONMENT "ATEN_CPU_CAPABILITY=avx2;ONEDNN_MAX_CPU_ISA=AVX2")

  add_executable(dump_tensors tests/support/dump_tensors.cpp)
  target_link_libraries(dump_tensors PRIVATE endprompt_model endprompt_store)
  target_include_directories(dump_tensors PRIVATE tests)

  add_subdirectory(tests/support/kernel_checks)
  if(ENDPROMPT_HAS_CUDA)
    add_subdirectory(tests/support/null_gpu)
  endif()

  # Always compiled, so that it stays current, and linked only with clang's libFuzzer.
  add_library(fuzz_target OBJECT tests/fuzz/readers.cpp)
  target_link_libraries(fuzz_target PUBLIC endprompt_data endprompt_hf)
  add_executable(fuzz EXCLUDE_FROM_ALL)
  target_link_libraries(fuzz PRIVATE fuzz_target -fsanitize=fuzzer)
endif()
