/* MPI libraries lean on more than libfabric promises, so the provider looks who is calling. */
#ifndef WEIR_OFI_CALLER_H
#define WEIR_OFI_CALLER_H

#include <stdbool.h>

/* Whether the process has loaded an MPI library. */
bool caller_is_mpi(void);

#endif
