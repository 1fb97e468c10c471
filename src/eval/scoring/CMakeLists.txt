triax_module(scoring USES chat infer tasks tokens LINKS nlohmann_json::nlohmann_json)
