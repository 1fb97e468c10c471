triax_tests(checkpoint USES load reference threads LINKS ${TRIAX_RAPIDCHECK})
# writer_test.cpp makes these calls fail, wait or kill the process.
target_link_options(checkpoint_test PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=rename,--wrap=pread)
