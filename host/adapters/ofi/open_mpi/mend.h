/*
 * Open MPI's path to libfabric has faults that give wrong data unnoticed, over any provider. Its
 * own stacks do not have them, so a program that moves to Weir must not meet them. The provider
 * wraps four entries of Open MPI's table of messaging calls. Each mend is right without its fault
 * too.
 */
#ifndef WEIR_OFI_OPEN_MPI_MEND_H
#define WEIR_OFI_OPEN_MPI_MEND_H

#include <stdbool.h>
#include <stdint.h>

/* Call it once Open MPI has chosen its messaging layer. In any other program it does nothing. */
void open_mpi_mend(void);

/* Whether this peek is to discard every message that it accepts. If so, `ignore` is widened. */
bool open_mpi_wants_discard(uint64_t *ignore);

#endif
