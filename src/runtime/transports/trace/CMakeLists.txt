triax_module(trace_transport USES comm)
