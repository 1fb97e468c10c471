triax_tests(data USES data)
