triax_module(layers USES comm)
