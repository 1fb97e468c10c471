file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(triax ${sources})
target_compile_definitions(triax PRIVATE TRIAX_VERSION="${PROJECT_VERSION}")
target_link_libraries(triax PRIVATE triax_train triax_eval triax_cpu triax_trace triax_threads
                                    triax_hub triax_study triax_mpi triax_trace_transport
                                    triax_curate triax_report CLI11::CLI11)
