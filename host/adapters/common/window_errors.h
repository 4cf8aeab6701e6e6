/* From the statuses of calls on windows to MPI's error classes. Include an mpi.h before it. */
#ifndef WEIR_PLUGIN_WINDOW_ERRORS_H
#define WEIR_PLUGIN_WINDOW_ERRORS_H

#include <stdbool.h>

#include "host/adapters/common/log.h"

static inline int window_error_class(int status)
{
    switch (status) {
    case WEIR_ERANGE:
        return MPI_ERR_RMA_RANGE;
    case WEIR_ESYNC:
        return MPI_ERR_RMA_SYNC;
    case WEIR_EFLAVOR:
        return MPI_ERR_RMA_FLAVOR;
    case WEIR_ENOTFOUND:
        return MPI_ERR_BASE;
    case WEIR_EINVAL:
        return MPI_ERR_ARG;
    case WEIR_ENOMEM:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_OTHER;
    }
}

/* It prints the cause, for which an MPI error code has no room. */
__attribute__((cold, noinline, unused)) static int window_error(int status)
{
    plugin_log(WEIR_LOG_ERROR, "in a window: %s", weir_last_error());
    return window_error_class(status);
}

static inline int window_result(int status)
{
    return __builtin_expect(status >= 0, true) ? MPI_SUCCESS : window_error(status);
}

/* Whether the library may manage a window that weir_window_open() has refused on all ranks. */
static inline bool library_may_open(int status)
{
    return status == WEIR_EUNREACHABLE || status == WEIR_ELIMIT || status == WEIR_ESYSTEM;
}

#endif
