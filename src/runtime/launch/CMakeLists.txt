triax_module(launch USES cpu trace doctor plugins mpi threads trace_transport)
