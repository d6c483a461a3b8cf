# endprompt_layer(<name> USES <targets>...)
#
# Builds src/<name>/*.cpp as the library endprompt_<name>, and tests/<name>/*_test.cpp as
# bin/<name>_test. A layer that calls into one it does not list fails to link.
function(endprompt_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/${name}/(arrow|cuda)/")
  add_library(endprompt_${name} STATIC ${sources})
  target_include_directories(endprompt_${name} PUBLIC include PRIVATE src)
  target_link_libraries(endprompt_${name} PUBLIC ${arg_USES})
  set_property(GLOBAL APPEND PROPERTY ENDPROMPT_LAYERS endprompt_${name})

  file(GLOB tests CONFIGURE_DEPENDS tests/${name}/*_test.cpp)
  if(ENDPROMPT_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_include_directories(${name}_test PRIVATE src tests)
    target_link_libraries(${name}_test PRIVATE endprompt_${name} GTest::gmock_main)
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()

enable_testing()
