triax_tests(report USES report project LINKS nlohmann_json::nlohmann_json)
