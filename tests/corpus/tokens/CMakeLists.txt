triax_tests(tokens USES tokens)
