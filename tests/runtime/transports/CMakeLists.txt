add_library(triax_checked_group STATIC checked_group.cpp)
target_link_libraries(triax_checked_group PUBLIC triax_comm triax_test_support)

add_library(triax_transport_scenarios STATIC scenarios.cpp)
target_include_directories(triax_transport_scenarios PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(triax_transport_scenarios PUBLIC triax_comm)

add_executable(mpi_rank mpi_rank.cpp)
target_link_libraries(mpi_rank PRIVATE triax_transport_scenarios triax_mpi triax_reference)
set_target_properties(mpi_rank PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

triax_tests(transports USES checked_group transport_scenarios threads trace_transport mpi reference)
target_compile_definitions(transports_test PRIVATE TRIAX_MPI_RANK="$<TARGET_FILE:mpi_rank>")
add_dependencies(transports_test mpi_rank)
