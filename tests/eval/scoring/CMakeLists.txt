triax_tests(scoring USES scoring LINKS nlohmann_json::nlohmann_json)
add_dependencies(scoring_test triax)
