triax_module(load USES hf hub)
