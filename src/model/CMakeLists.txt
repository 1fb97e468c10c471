triax_module(model USES comm)
