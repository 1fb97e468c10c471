triax_module(train USES engine optim data checkpoint LINKS nlohmann_json::nlohmann_json)
