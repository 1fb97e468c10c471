triax_module(gguf USES hf)
