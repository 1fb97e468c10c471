triax_module(optim USES layers)
