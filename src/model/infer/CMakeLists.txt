triax_module(infer USES engine checkpoint)
