add_library(triax_trial STATIC trial.cpp)
target_link_libraries(triax_trial PUBLIC triax_loop triax_launch triax_checked_group)

triax_tests(loop USES trial LINKS ${TRIAX_RAPIDCHECK})
