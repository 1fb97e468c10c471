triax_tests(hf USES with_model tokens trial LINKS nlohmann_json::nlohmann_json)
add_dependencies(hf_test triax)
