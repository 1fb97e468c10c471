triax_module(reference USES validate)
