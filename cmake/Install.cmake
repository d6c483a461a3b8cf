# The program finds its recipes at ../share/endprompt/configs, in the build tree as when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/endprompt)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/endprompt/configs SYMBOLIC)
install(DIRECTORY configs DESTINATION share/endprompt)

set(binaries endprompt)
if(TARGET endprompt_parquet)
  list(APPEND binaries endprompt_parquet)
endif()
install(TARGETS ${binaries} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

set(library_folders ${TORCH_ROOT}/lib ${PYARROW_ROOT})
if(ENDPROMPT_HAS_CUDA)
  foreach(library ${wheel_cudart} ${wheel_nvrtc_builtins} ${wheel_nccl}/lib/libnccl.so.2)
    cmake_path(GET library PARENT_PATH folder)
    list(APPEND library_folders ${folder})
  endforeach()
endif()

if(SKBUILD)  # The prefix is site-packages/endprompt, beside the wheels that hold our libraries.
  list(TRANSFORM library_folders REPLACE "^.*/site-packages/" "$ORIGIN/../../")
  set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${library_folders}")
  install(FILES apps/launchers.py scripts/longbench.py scripts/ruler.py scripts/short_tasks.py
                scripts/slurm.sbatch DESTINATION .)
  install(DIRECTORY scripts/evaluation DESTINATION . PATTERN __pycache__ EXCLUDE)
  return()
endif()

# Every layer as one shared library, for find_package(endprompt).
get_property(layers GLOBAL PROPERTY ENDPROMPT_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(endprompt_shared SHARED ${objects})
set_target_properties(endprompt_shared PROPERTIES OUTPUT_NAME endprompt EXPORT_NAME endprompt)
target_compile_features(endprompt_shared INTERFACE cxx_std_20)
target_link_libraries(endprompt_shared PRIVATE endprompt_commands
                      INTERFACE fmt::fmt nlohmann_json::nlohmann_json)
# spdlog's folder stands for the system packages, which conda keeps off the loader's path.
set_target_properties(${binaries} endprompt_shared PROPERTIES
                      INSTALL_RPATH "$ORIGIN/../lib;${library_folders};${spdlog_DIR}/../..")

install(TARGETS endprompt_shared EXPORT endprompt LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/endprompt ${PROJECT_BINARY_DIR}/generated/endprompt DESTINATION include)
install(EXPORT endprompt NAMESPACE endprompt:: FILE targets.cmake DESTINATION lib/cmake/endprompt)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(endpromptConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/endpromptConfig.cmake ${PROJECT_BINARY_DIR}/endpromptConfigVersion.cmake
        DESTINATION lib/cmake/endprompt)
