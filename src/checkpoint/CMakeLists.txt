triax_module(checkpoint USES comm LINKS nlohmann_json::nlohmann_json)
