triax_module(resume USES log LINKS nlohmann_json::nlohmann_json)
