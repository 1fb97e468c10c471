triax_tests(comm USES threads reference)
