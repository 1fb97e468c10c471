triax_module(validate USES device)
