triax_module(plugins USES comm)
