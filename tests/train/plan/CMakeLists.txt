triax_tests(plan USES plan project LINKS nlohmann_json::nlohmann_json)
