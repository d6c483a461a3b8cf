# The program finds its recipes at ../share/endprompt/configs, in the build tree as when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/endprompt)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/endprompt/configs SYMBOLIC)
install(DIRECTORY configs DESTINATION share/endprompt)

install(TARGETS endprompt)
install(TARGETS endprompt_libexec DESTINATION libexec)
install(DIRECTORY ${carried_folder} DESTINATION lib USE_SOURCE_PERMISSIONS)

if(SKBUILD)
  install(FILES apps/launchers.py scripts/longbench.py scripts/ruler.py scripts/short_tasks.py
                scripts/slurm.sbatch DESTINATION .)
  install(FILES scripts/endprompt_tools/__init__.py DESTINATION endprompt_tools)
  install(DIRECTORY scripts/endprompt_tools/evaluation DESTINATION endprompt_tools PATTERN __pycache__ EXCLUDE)
  return()
endif()

# Every layer as one shared library, for find_package(endprompt).
get_property(layers GLOBAL PROPERTY ENDPROMPT_LAYERS)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(endprompt_shared SHARED ${objects})
set_target_properties(endprompt_shared PROPERTIES OUTPUT_NAME endprompt EXPORT_NAME endprompt)
target_compile_features(endprompt_shared INTERFACE cxx_std_23)
target_link_libraries(endprompt_shared PRIVATE endprompt_commands
                      INTERFACE nlohmann_json::nlohmann_json)
if(ENDPROMPT_HAS_CUDA)  # A program may use LibTorch before it calls us, so this cannot wait.
  target_link_libraries(endprompt_shared PRIVATE
    "-Wl,--push-state,--no-as-needed" ${TORCH_ROOT}/lib/libtorch_cuda.so "-Wl,--pop-state")
endif()
# A program loads libstdc++ before we do, so its run path must lead to ours.
target_link_directories(endprompt_shared INTERFACE $<INSTALL_INTERFACE:lib/endprompt>)
target_link_options(endprompt_shared INTERFACE LINKER:--disable-new-dtags)
# conda's linker looks for a library's run path under its own sysroot, and would miss the wheels.
list(JOIN wheel_folders : wheel_path)
target_link_options(endprompt_shared INTERFACE LINKER:-rpath-link,${wheel_path})

install(TARGETS endprompt_shared EXPORT endprompt LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/endprompt ${PROJECT_BINARY_DIR}/generated/endprompt DESTINATION include)
install(EXPORT endprompt NAMESPACE endprompt:: FILE targets.cmake DESTINATION lib/cmake/endprompt)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(endpromptConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/endpromptConfig.cmake ${PROJECT_BINARY_DIR}/endpromptConfigVersion.cmake
        DESTINATION lib/cmake/endprompt)
