triax_module(optim USES model)
