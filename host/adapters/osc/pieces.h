/* An access to which a datatype without a layout belongs. */
#ifndef WEIR_OSC_PIECES_H
#define WEIR_OSC_PIECES_H

#include "host/adapters/common/window_pieces.h"
#include "host/adapters/ompi/data.h"
#include "host/adapters/osc/module.h"

/* A side that the access lacks has no type. Returns an error code, and counts what has started. */
int pieces_start(ompi_win_t *win, struct weir_transfer whole, const struct data sides[SIDES],
                 size_t element, size_t *started);

#endif
