cmake_minimum_required(VERSION 3.27)
project(endprompt VERSION 0.1.0 LANGUAGES CXX)

option(ENDPROMPT_CUDA "Compile the CUDA kernels when nvcc and a CUDA LibTorch are present" ON)
option(ENDPROMPT_STRICT "Make nvcc's warnings errors, register spills included" OFF)
option(ENDPROMPT_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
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
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

include(cmake/Dependencies.cmake)
include(cmake/LibTorch.cmake)
include(cmake/Cuda.cmake)
include(cmake/Layers.cmake)

endprompt_layer(base USES spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash
                          PkgConfig::utf8proc OpenMP::OpenMP_CXX)
endprompt_layer(config USES endprompt_base PkgConfig::yaml)
endprompt_layer(tokenizer USES endprompt_base PkgConfig::pcre2 PkgConfig::sentencepiece)
endprompt_layer(data USES endprompt_config endprompt_tokenizer PkgConfig::zlib PkgConfig::zstd
                          ${CMAKE_DL_LIBS})
include(cmake/Parquet.cmake)
endprompt_layer(hf USES endprompt_config endprompt_libtorch_headers)

# Hub downloads run in the environment that LibTorch came from. A wheel's launcher names its own.
if(NOT SKBUILD)
  cmake_path(SET build_python NORMALIZE ${TORCH_ROOT}/../../../../bin/python3)
endif()
set_property(SOURCE src/hf/hub.cpp
             PROPERTY COMPILE_DEFINITIONS ENDPROMPT_BUILD_PYTHON="${build_python}")

endprompt_layer(ops USES endprompt_config endprompt_libtorch)
# Neither flag changes a result. Without them, GCC vectorises no loop with sqrtf, expf or a select.
target_compile_options(endprompt_ops PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")
if(ENDPROMPT_HAS_CUDA)
  target_sources(endprompt_ops PRIVATE src/ops/cuda/launch.cu src/ops/cuda/runtime.cpp)
  target_link_libraries(endprompt_ops PUBLIC endprompt_libtorch_cuda)
  target_compile_options(endprompt_ops PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xptxas=-warn-spills,-warn-lmem-usage>")
  if(ENDPROMPT_STRICT)
    set_property(SOURCE src/ops/cuda/launch.cu PROPERTY COMPILE_OPTIONS -Werror=all-warnings)
  endif()
endif()

endprompt_layer(model USES endprompt_hf endprompt_ops)

endprompt_layer(distributed USES endprompt_model)
target_compile_definitions(endprompt_distributed PRIVATE USE_DISTRIBUTED USE_C10D_GLOO)
target_include_directories(endprompt_distributed SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/gloo_headers)
if(ENDPROMPT_HAS_CUDA)
  target_sources(endprompt_distributed PRIVATE src/distributed/cuda/nccl.cpp)
  target_link_libraries(endprompt_distributed PRIVATE endprompt_nccl)
endif()

endprompt_layer(infer USES endprompt_data endprompt_distributed)
endprompt_layer(train USES endprompt_infer)
endprompt_layer(commands USES endprompt_train)
configure_file(cmake/version.h.in generated/endprompt/version.h)
target_include_directories(endprompt_commands PUBLIC ${PROJECT_BINARY_DIR}/generated)

add_executable(endprompt apps/main.cpp apps/commands.cpp)
target_link_libraries(endprompt PRIVATE endprompt_commands CLI11::CLI11)
include(cmake/Install.cmake)

if(ENDPROMPT_TESTS)
  add_executable(dump_tensors tests/support/dump_tensors.cpp)
  target_link_libraries(dump_tensors PRIVATE endprompt_train)

  # Always compiled, so that it stays current, and linked only with clang's libFuzzer.
  add_library(fuzz_target OBJECT tests/fuzz/readers.cpp)
  target_link_libraries(fuzz_target PUBLIC endprompt_data endprompt_hf)
  add_executable(fuzz EXCLUDE_FROM_ALL)
  target_link_libraries(fuzz PRIVATE fuzz_target -fsanitize=fuzzer)
endif()
