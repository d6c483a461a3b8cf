# bin/endprompt, which has no LibTorch, and libexec/endprompt-libtorch, to which it hands the commands that need it.

add_library(endprompt_cli OBJECT apps/main.cpp apps/commands.cpp)
target_link_libraries(endprompt_cli PUBLIC endprompt_plan CLI11::CLI11)
target_include_directories(endprompt_cli PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_library(endprompt_libtorch_commands OBJECT apps/libtorch_commands.cpp)
target_link_libraries(endprompt_libtorch_commands PUBLIC endprompt_commands)

add_executable(endprompt_libexec)
set_target_properties(endprompt_libexec PROPERTIES OUTPUT_NAME endprompt-libtorch
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_link_libraries(endprompt_libexec PRIVATE endprompt_cli endprompt_libtorch_commands)

# The linker takes these objects from the commands' archive, and fails if one of them needs LibTorch.
set_property(SOURCE src/commands/dry_run.cpp src/commands/starter_config.cpp src/commands/tokenize.cpp
                    src/commands/window.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
add_executable(endprompt apps/handover.cpp)
target_link_libraries(endprompt PRIVATE $<TARGET_FILE:endprompt_commands> endprompt_cli)
add_dependencies(endprompt endprompt_libexec)
