/* The results of calls on windows. Include an mpi.h before it. */
#ifndef WEIR_PLUGIN_WINDOW_ERRORS_H
#define WEIR_PLUGIN_WINDOW_ERRORS_H

#include <stdbool.h>

#include "host/adapters/common/errors.h"
#include "host/adapters/common/log.h"

/* It prints the cause, for which an MPI error code has no room. */
__attribute__((cold, noinline, unused)) static int window_error(int status)
{
    plugin_log(WEIR_LOG_ERROR, "in a window: %s", weir_last_error());
    return error_class_of(status);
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
