triax_module(trace USES validate)
