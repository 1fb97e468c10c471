triax_tests(hf USES with_model)
add_dependencies(hf_test triax)
