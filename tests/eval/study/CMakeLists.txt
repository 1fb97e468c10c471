triax_tests(study USES study LINKS nlohmann_json::nlohmann_json)
add_dependencies(study_test triax)
