triax_module(config USES engine optim tokens load)
target_link_libraries(triax_config PUBLIC nlohmann_json::nlohmann_json)
