triax_module(report USES base LINKS nlohmann_json::nlohmann_json)
