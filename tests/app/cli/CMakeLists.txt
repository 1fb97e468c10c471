add_library(triax_project STATIC project.cpp)
target_link_libraries(triax_project PUBLIC triax_trial PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(triax_project triax)

triax_tests(cli USES project LINKS nlohmann_json::nlohmann_json)
