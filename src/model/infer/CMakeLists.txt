triax_module(infer USES engine checkpoint LINKS nlohmann_json::nlohmann_json)
