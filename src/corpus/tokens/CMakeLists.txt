triax_module(tokens USES base LINKS nlohmann_json::nlohmann_json)
# So that loops of unknown length use vectors.
target_compile_options(triax_tokens PRIVATE -O3)
