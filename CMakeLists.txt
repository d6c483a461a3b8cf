cmake_minimum_required(VERSION 3.27)
project(endprompt VERSION 0.1.0 LANGUAGES CXX)

option(ENDPROMPT_CUDA "Compile the CUDA kernels when nvcc and a CUDA LibTorch are present" ON)
option(ENDPROMPT_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

include(cmake/Dependencies.cmake)
include(cmake/LibTorch.cmake)
include(cmake/Cuda.cmake)
include(cmake/Layers.cmake)

endprompt_layer(base USES spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::xxhash
                          OpenMP::OpenMP_CXX)
endprompt_layer(tokenizer USES endprompt_base PkgConfig::pcre2 PkgConfig::utf8proc
                               PkgConfig::sentencepiece)
