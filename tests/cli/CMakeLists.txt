triax_tests(cli USES trial LINKS nlohmann_json::nlohmann_json)
target_sources(cli_test PRIVATE project.cpp)
add_dependencies(cli_test triax)
