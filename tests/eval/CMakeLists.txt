triax_tests(eval USES eval LINKS nlohmann_json::nlohmann_json)
add_dependencies(eval_test triax)
