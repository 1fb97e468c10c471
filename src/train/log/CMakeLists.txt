triax_module(log USES config LINKS nlohmann_json::nlohmann_json)
