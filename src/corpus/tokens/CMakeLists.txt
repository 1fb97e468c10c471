triax_module(tokens USES base LINKS nlohmann_json::nlohmann_json)
