# The module that reads Parquet, Arrow and CSV, on the Arrow library of the pyarrow wheel that lies beside torch.

file(GLOB arrow_libraries ${PYARROW_ROOT}/libarrow.so.* ${PYARROW_ROOT}/libparquet.so.*)
if(NOT arrow_libraries)
  message(STATUS "No pyarrow in '${PYARROW_ROOT}': Parquet, Arrow and CSV files will be refused")
  return()
endif()

endprompt_module(tables src/data/arrow/tables.cpp)
target_sources(endprompt_tables PRIVATE src/data/arrow/csv.cpp)
target_include_directories(endprompt_tables SYSTEM PRIVATE ${PYARROW_ROOT}/include)
target_link_libraries(endprompt_tables PRIVATE ${arrow_libraries} nlohmann_json::nlohmann_json)
add_dependencies(endprompt_data endprompt_tables)
