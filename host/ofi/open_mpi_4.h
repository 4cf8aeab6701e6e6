/*
 * Open MPI 4 hands any libfabric provider the wrong address for a persistent send whose datatype is
 * contiguous but does not start at its buffer: it leaves out the lower bound. The wrong bytes would
 * go out unnoticed, and MPI_Alltoallw and other collectives use such sends. Its own stacks do not
 * have the fault, so a program that moves to Weir must not meet it.
 */
#ifndef WEIR_OFI_OPEN_MPI_4_H
#define WEIR_OFI_OPEN_MPI_4_H

/* Call it once Open MPI has chosen its messaging layer. In any other program it does nothing. */
void open_mpi_4_mend(void);

#endif
