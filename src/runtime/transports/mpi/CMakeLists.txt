triax_module(mpi USES comm LINKS MPI::MPI_CXX)
