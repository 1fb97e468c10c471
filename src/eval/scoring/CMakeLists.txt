triax_module(scoring USES infer tasks tokens LINKS nlohmann_json::nlohmann_json)
