# What sluice::mpi links: MPI's C library alone.

enable_language(C)
find_package(MPI REQUIRED COMPONENTS C)
