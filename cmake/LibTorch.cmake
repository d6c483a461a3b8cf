# Defines endprompt_libtorch from the torch wheel in .venv or in pip's build, or from TORCH_ROOT.
#
# The libraries are imported by hand because find_package(Torch) on a CUDA wheel demands nvcc and
# discards CMAKE_CUDA_ARCHITECTURES.

set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Python, with torch and pip")
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
  OUTPUT_VARIABLE wheel_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(TORCH_ROOT "${wheel_torch}" CACHE PATH "LibTorch: the folder that holds include/ATen and lib/")
if(NOT EXISTS ${TORCH_ROOT}/lib/libtorch_cpu.so)
  message(FATAL_ERROR "No LibTorch in '${TORCH_ROOT}': run scripts/setup.sh, or set TORCH_ROOT")
endif()
cmake_path(GET TORCH_ROOT PARENT_PATH site_packages)
set(PYARROW_ROOT ${site_packages}/pyarrow CACHE PATH "The pyarrow package: libparquet and include/")
set(wheel_folders ${TORCH_ROOT}/lib ${PYARROW_ROOT})

# LibTorch bundles an fmt that spdlog does not compile against. A folder that holds only the
# system's fmt comes first on the include path, so that every file sees the same one.
find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/system_fmt)
file(CREATE_LINK ${FMT_INCLUDE_DIR}/fmt ${PROJECT_BINARY_DIR}/system_fmt/fmt SYMBOLIC)

foreach(name algorithm common/error context rendezvous/store transport/device)
  configure_file(cmake/gloo_declarations.h gloo_headers/gloo/${name}.h COPYONLY)
endforeach()

add_library(endprompt_libtorch_headers INTERFACE)
target_include_directories(endprompt_libtorch_headers SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/system_fmt ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)

add_library(endprompt_libtorch INTERFACE)
target_link_libraries(endprompt_libtorch INTERFACE endprompt_libtorch_headers
  ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)

# A process holds one OpenMP runtime. If LibTorch brings its own, that is the one to link against.
if(EXISTS ${TORCH_ROOT}/lib/libgomp.so.1 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(TARGET OpenMP::OpenMP_CXX
               PROPERTY INTERFACE_LINK_LIBRARIES ${TORCH_ROOT}/lib/libgomp.so.1)
endif()
