triax_module(infer USES engine checkpoint LINKS nlohmann_json::nlohmann_json)
target_compile_options(triax_infer PRIVATE -fopenmp-simd)
