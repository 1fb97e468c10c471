triax_module(eval USES infer tasks data LINKS nlohmann_json::nlohmann_json)
