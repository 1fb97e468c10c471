triax_tests(models USES with_model)
add_dependencies(models_test triax)
