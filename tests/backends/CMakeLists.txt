triax_tests(backends USES cpu reference trace)
