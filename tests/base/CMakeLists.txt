triax_tests(base USES device reference LINKS ${TRIAX_RAPIDCHECK})
# publication_test.cpp makes these calls fail or kill the process.
target_link_options(base_test PRIVATE LINKER:--wrap=flock,--wrap=fsync,--wrap=rename)
