file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(triax ${sources})
target_link_libraries(triax PRIVATE triax_plan triax_eval triax_cpu triax_trace triax_threads
                                    triax_hub triax_study triax_mpi triax_trace_transport
                                    triax_curate triax_report triax_plugins triax_doctor
                                    CLI11::CLI11)
add_dependencies(triax plugins)
