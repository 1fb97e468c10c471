triax_module(doctor USES comm reference LINKS nlohmann_json::nlohmann_json)
