# The program carries its few Python modules as text, so that it finds them wherever it is installed.
block()
  foreach(name chat hub serve)
    set(file ${PROJECT_SOURCE_DIR}/src/hf/python/${name}.py)
    file(READ ${file} ${name}_source)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  # They run in the environment that LibTorch came from. A wheel's launcher names its own.
  if(NOT ENDPROMPT_RUN_PACKAGES)
    set(run_python ${Python_EXECUTABLE})
  endif()
  configure_file(cmake/python_sources.h.in generated/hf/python_sources.h @ONLY)
endblock()
set_property(SOURCE src/hf/chat_template.cpp src/hf/hub.cpp src/hf/python.cpp
             PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
