triax_module(log USES config)
