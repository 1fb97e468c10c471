# Finds Apache Arrow, for the plug-in that reads Parquet: the system's, or else that in Arrow's own
# pyarrow package, which ./run fetches.
option(TRIAX_ARROW "Build the Parquet plug-in if Apache Arrow is found" ON)
set(TRIAX_PYARROW ${PROJECT_SOURCE_DIR}/build/arrow/pyarrow CACHE PATH "The folder of pyarrow")

if(NOT TRIAX_ARROW)
  return()
endif()

find_package(Parquet CONFIG QUIET)
if(Parquet_FOUND AND Parquet_VERSION VERSION_GREATER_EQUAL 22)
  add_library(triax_arrow_libraries INTERFACE)
  target_link_libraries(triax_arrow_libraries INTERFACE Parquet::parquet_shared Arrow::arrow_shared)
elseif(EXISTS ${TRIAX_PYARROW}/include/parquet)
  file(GLOB TRIAX_PYARROW_LIBRARIES ${TRIAX_PYARROW}/libparquet.so.* ${TRIAX_PYARROW}/libarrow.so.*)
  add_library(triax_arrow_libraries INTERFACE)
  target_include_directories(triax_arrow_libraries SYSTEM INTERFACE ${TRIAX_PYARROW}/include)
  target_link_libraries(triax_arrow_libraries INTERFACE ${TRIAX_PYARROW_LIBRARIES})
else()
  message(STATUS "Building without Apache Arrow")
endif()
