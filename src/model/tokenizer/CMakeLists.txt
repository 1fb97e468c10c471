triax_module(tokenizer USES base LINKS simdjson::simdjson ICU::uc PkgConfig::pcre2
                                      nlohmann_json::nlohmann_json)
# So that loops of unknown length use vectors.
target_compile_options(triax_tokenizer PRIVATE -O3)
