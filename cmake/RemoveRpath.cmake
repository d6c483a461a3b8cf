# cmake -DPROGRAM=FILE -P RemoveRpath.cmake
file(RPATH_REMOVE FILE ${PROGRAM})
