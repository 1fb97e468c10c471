triax_tests(tokenize USES data text)
add_dependencies(tokenize_test triax)
