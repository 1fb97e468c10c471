triax_module(scoring USES chat infer tasks tokens LINKS nlohmann_json::nlohmann_json)
triax_embed(triax_scoring eval built_in_suite_files ${PROJECT_SOURCE_DIR}/tasks/suites/*.toml)
