triax_tests(manual USES project curate LINKS nlohmann_json::nlohmann_json)
target_compile_definitions(manual_test PRIVATE TRIAX_BINARY_DIR="${PROJECT_BINARY_DIR}"
                                               TRIAX_CMAKE="${CMAKE_COMMAND}")
