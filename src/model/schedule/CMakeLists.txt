triax_module(schedule USES base LINKS nlohmann_json::nlohmann_json)
