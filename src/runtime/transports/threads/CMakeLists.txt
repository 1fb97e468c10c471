triax_module(threads USES comm)
