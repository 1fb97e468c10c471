triax_module(data USES base LINKS nlohmann_json::nlohmann_json)
