/* Makes and frees a window, and gives it memory. */
#ifndef WEIR_OSC_WINDOW_H
#define WEIR_OSC_WINDOW_H

#include "host/adapters/osc/module.h"

/* The arguments of the four calls that make a window. */
struct window_call {
    ompi_win_t *win;
    void **base; /* NULL for a dynamic window */
    size_t length;
    int unit;
    ompi_communicator_t *communicator;
    opal_info_t *info;
    int flavor;
};

/* Returns an error code, or DECLINED. */
int window_open(const struct window_call *call);

#endif
