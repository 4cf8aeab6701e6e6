/*
 * With more ranks than cores, Open MPI yields after every round that finds nothing. Weir's poll is
 * part of each round, and finds out for itself when to yield. Both together would pass the core on
 * two or three times for one test, and even when the caller has other work.
 */
#ifndef WEIR_OMPI_YIELDING_H
#define WEIR_OMPI_YIELDING_H

#include "host/adapters/ompi/pml.h"

/* For each round, since MPI_Init sets this after its last call to a PML. */
static inline void yielding_take_over(void)
{
    if (UNLIKELY(opal_progress_yield_when_idle))
        opal_progress_set_yield_when_idle(false);
}

#endif
