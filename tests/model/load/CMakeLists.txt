triax_tests(load USES load)
add_dependencies(load_test triax)
