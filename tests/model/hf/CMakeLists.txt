triax_tests(hf USES with_model tokens LINKS nlohmann_json::nlohmann_json)
add_dependencies(hf_test triax)
