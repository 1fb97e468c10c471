triax_module(comm USES device)
