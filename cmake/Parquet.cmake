# The Parquet module, on the Arrow library of the pyarrow wheel that lies beside torch.

file(GLOB arrow_libraries ${PYARROW_ROOT}/libarrow.so.* ${PYARROW_ROOT}/libparquet.so.*)
if(NOT arrow_libraries)
  message(STATUS "No pyarrow in '${PYARROW_ROOT}': Parquet files will be refused")
  return()
endif()

endprompt_module(parquet src/data/arrow/parquet.cpp)
target_include_directories(endprompt_parquet SYSTEM PRIVATE ${PYARROW_ROOT}/include)
target_link_libraries(endprompt_parquet PRIVATE ${arrow_libraries} nlohmann_json::nlohmann_json)
add_dependencies(endprompt_data endprompt_parquet)
