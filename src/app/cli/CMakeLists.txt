file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(triax ${sources})
target_link_libraries(triax PRIVATE triax_launch triax_curate triax_plan triax_study triax_report
                                    triax_serve triax_gguf CLI11::CLI11)
add_dependencies(triax plugins)
