# From the arguments of MPI's collectives to Weir's, for any MPI library. It includes no mpi.h.
add_library(weir_mpi_collective STATIC blocks.c stage.c)
target_link_libraries(weir_mpi_collective PUBLIC weir)
set_target_properties(weir_mpi_collective PROPERTIES POSITION_INDEPENDENT_CODE ON)
