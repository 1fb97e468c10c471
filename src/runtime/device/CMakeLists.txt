triax_module(device USES base)
