# sluice::mpi: data-parallel training.

include(${PROJECT_SOURCE_DIR}/cmake/dependencies/mpi.cmake)

sluice_sources(mpi_sources .)
sluice_add_library(sluice_mpi mpi ${mpi_sources})
# Only the C functions are called, so the C++ bindings, a library of their own, stay out.
target_compile_definitions(sluice_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(sluice_mpi PUBLIC sluice::sluice PRIVATE MPI::MPI_C Threads::Threads)
# It sums the gradients, so it is optimised in every build type, as kernels are.
set_source_files_properties(exchanges.cc PROPERTIES COMPILE_OPTIONS -O3)
