if(NOT TARGET triax_arrow_libraries)
  return()
endif()

triax_plugin(triax_arrow arrow lib/triax triax_base triax_arrow_libraries)
target_sources(triax_arrow PRIVATE plugin.cpp)
set_target_properties(triax_arrow PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_dependencies(plugins triax_arrow)
