triax_module(hf USES checkpoint LINKS nlohmann_json::nlohmann_json)
