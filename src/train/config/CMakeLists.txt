triax_module(config USES engine optim tokens load LINKS nlohmann_json::nlohmann_json)
