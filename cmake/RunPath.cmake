# Makes every binary load the libraries that it was built against, wherever it runs.
#
# LibTorch, CUDA and Arrow stay in their wheels. The system packages and the compiler's own runtime,
# which a compute node may lack, are copied to lib/endprompt/ and installed from there.

set(ENDPROMPT_RUN_PACKAGES "" CACHE STRING "Where the wheels are at run time, if not where they are now")
set(carried_folder ${PROJECT_BINARY_DIR}/lib/endprompt)

# A library that is loaded later inherits this path, so our modules need none of their own.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib/endprompt" ${wheel_folders})
if(ENDPROMPT_RUN_PACKAGES)
  string(REPLACE ${site_packages} ${ENDPROMPT_RUN_PACKAGES} CMAKE_INSTALL_RPATH "${CMAKE_INSTALL_RPATH}")
endif()
# Otherwise CMake pads the build tree's path with empty entries, which mean the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# RPATH comes before LD_LIBRARY_PATH, and RUNPATH after it.
add_link_options(LINKER:--disable-new-dtags)
if(wheel_cuda)  # For the linker alone, which checks what LibTorch needs.
  add_link_options(LINKER:-rpath-link,${wheel_cuda}/lib)
endif()

# A part of the program that is loaded only when it is needed, with the large libraries that it links.
function(endprompt_module name source)
  add_library(endprompt_${name} MODULE ${source})
  set_target_properties(endprompt_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${carried_folder} INSTALL_RPATH "")
  target_include_directories(endprompt_${name} PRIVATE include src)
endfunction()

function(carry library name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
  file(REMOVE ${carried_folder}/${name})  # A running program keeps the old file.
  execute_process(COMMAND ${CMAKE_STRIP} -o ${carried_folder}/${name} ${library}
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()

block()
  file(MAKE_DIRECTORY ${carried_folder})
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS}")
  foreach(name libstdc++.so.6 libgcc_s.so.1)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${flags} -print-file-name=${name}
                    OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE)
    carry(${library} ${name})
  endforeach()

  # The loader names the system packages' files, and those that they need in turn.
  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/system_libraries)
  try_compile(linked SOURCE_FROM_CONTENT main.cpp "int main() {}" NO_CACHE COPY_FILE ${probe}
              LINK_OPTIONS -Wl,--no-as-needed LINK_LIBRARIES ${system_libraries})
  execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=LD_LIBRARY_PATH ldd ${probe}
                  OUTPUT_VARIABLE loaded COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\t]+ => /[^\n]+ \\(" loaded "${loaded}")
  list(FILTER loaded EXCLUDE REGEX "^lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\\+\\+|util)\\.so")
  foreach(line IN LISTS loaded)
    string(REGEX MATCH "(.+) => (.+) \\(" line "${line}")
    carry(${CMAKE_MATCH_2} ${CMAKE_MATCH_1})
  endforeach()
endblock()
