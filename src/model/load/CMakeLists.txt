triax_module(load USES hf hub)
target_compile_options(triax_load PRIVATE -fopenmp-simd)
