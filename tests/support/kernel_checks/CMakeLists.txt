# Each of these programs links a launcher of its own in place of the CPU's.
function(kernel_check name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE endprompt_ops ${ARGN})
endfunction()

kernel_check(planted_faults planted_faults.cpp GTest::gmock_main)
add_test(NAME planted_faults COMMAND planted_faults)

foreach(sanitizer thread address)
  kernel_check(block_team_${sanitizer} block_team.cpp)
  target_compile_options(block_team_${sanitizer} PRIVATE -g1 -fsanitize=${sanitizer})
  target_link_options(block_team_${sanitizer} PRIVATE -fsanitize=${sanitizer} -static-libasan -static-libtsan)
endforeach()
