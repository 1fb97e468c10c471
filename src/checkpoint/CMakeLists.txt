triax_module(checkpoint USES model text LINKS nlohmann_json::nlohmann_json)
