triax_module(jinja USES base LINKS ICU::uc nlohmann_json::nlohmann_json)
