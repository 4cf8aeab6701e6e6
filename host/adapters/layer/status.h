/* Statuses. Where the layer knows how the library keeps a length, it writes that itself. */
#ifndef WEIR_LAYER_STATUS_H
#define WEIR_LAYER_STATUS_H

#include "host/adapters/layer/library.h"
#include "host/base/base.h"

extern __attribute__((visibility("hidden"))) bool status_is_opaque;

/* Finds out, by having the library read a status of the layer's. */
void status_calibrate(void);

/* The two calls that this makes touch nothing but the status, so it may run inside the gate. */
void status_set_by_library(MPI_Status *status, size_t length, bool cancelled);

/* MPI_ERROR is the caller's business. */
static inline void status_set(MPI_Status *status, int source, int tag, size_t length,
                              bool cancelled)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
#if defined(ABI_OPEN_MPI)
    status->cancelled = cancelled;
    status->length = length;
#else
    status->length_low = (uint32_t)length;
    status->length_high_and_cancelled = (uint32_t)(length >> 32) << 1 | cancelled;
#endif
    if (UNLIKELY(status_is_opaque))
        status_set_by_library(status, length, cancelled);
}

static inline void status_set_empty(MPI_Status *status)
{
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* That of a receive from MPI_PROC_NULL. */
static inline void status_set_nobody(MPI_Status *status)
{
    status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0, false);
}

/* NULL is an error, except where it is MPI_STATUS_IGNORE. */
static inline bool status_is_valid(const MPI_Status *status)
{
    return status || status == MPI_STATUS_IGNORE;
}

static inline MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

#endif
