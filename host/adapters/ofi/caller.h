/* MPI libraries lean on more than libfabric promises, so the provider looks who is calling. */
#ifndef WEIR_OFI_CALLER_H
#define WEIR_OFI_CALLER_H

#include "host/adapters/common/patches.h"

#include <stdbool.h>

/* NULL unless caller_patch() has loaded them. */
extern __attribute__((visibility("hidden"))) const struct patches *_Atomic caller_patches;

/* Whether the process has loaded an MPI library. */
bool caller_is_mpi(void);

/* Patches an MPI library, unless the settings forbid it. False, with the cause printed, if it
 * can't. */
bool caller_patch(void);

#endif
