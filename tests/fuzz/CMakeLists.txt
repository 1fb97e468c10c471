# The script `run` beside this file builds the fuzz targets. They are declared here, outside the
# normal build, so that lint sees them.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE triax_base)
endforeach()
