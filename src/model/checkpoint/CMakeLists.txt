triax_module(checkpoint USES layers tokenizer LINKS nlohmann_json::nlohmann_json)
