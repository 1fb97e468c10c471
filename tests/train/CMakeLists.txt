add_library(triax_trial STATIC trial.cpp)
target_link_libraries(triax_trial PUBLIC triax_train triax_cpu triax_reference triax_trace
                                         triax_threads triax_trace_transport triax_checked_group)

triax_tests(train USES trial LINKS ${TRIAX_RAPIDCHECK})
