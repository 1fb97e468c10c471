triax_module(tokenizer USES base LINKS simdjson::simdjson ICU::uc PkgConfig::pcre2
                                      nlohmann_json::nlohmann_json)
