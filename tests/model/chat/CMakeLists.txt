triax_tests(chat USES chat load LINKS nlohmann_json::nlohmann_json)
