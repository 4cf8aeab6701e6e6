/*
 * Weir as an `osc` component of Open MPI: it only translates. Calls return MPI's error codes.
 * Weir serves all of a window or none of it, and the ranks choose alike when they make it.
 */
#ifndef WEIR_OSC_MODULE_H
#define WEIR_OSC_MODULE_H

#include <weir_rma.h>

#include "host/adapters/ompi/pml.h"

#include "host/adapters/common/window_errors.h"

/* One for each window. */
struct osc_module {
    ompi_osc_base_module_t base;
    weir_window *window; /* NULL once MPI_Win_free() has ended it with an error */
    int32_t requests;    /* whose completions have not been delivered */
};

static inline struct osc_module *module_of(const ompi_win_t *win)
{
    return (struct osc_module *)win->w_osc_module;
}

static inline weir_window *window_of(const ompi_win_t *win)
{
    return module_of(win)->window;
}

#endif
