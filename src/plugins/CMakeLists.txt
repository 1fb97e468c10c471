# All that a plug-in shares with the program.
add_library(triax_interfaces INTERFACE)
target_link_libraries(triax_interfaces INTERFACE triax_comm triax_validate)
target_compile_definitions(triax_interfaces INTERFACE TRIAX_VERSION="${PROJECT_VERSION}")

triax_module(plugins USES interfaces LINKS ${CMAKE_DL_LIBS})
