triax_module(schedule USES base)
