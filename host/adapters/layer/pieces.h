/* An access with a datatype that has no layout. */
#ifndef WEIR_LAYER_PIECES_H
#define WEIR_LAYER_PIECES_H

#include "host/adapters/common/window_pieces.h"
#include "host/adapters/layer/request.h"
#include "host/adapters/layer/window.h"

/*
 * Outside the gate. A side's type is NULL if it is contiguous, or not there. `request` is pending,
 * or NULL. It ends with the last piece, also after an error. Returns an error code of MPI's.
 */
int pieces_start(const struct window *window, struct weir_transfer whole,
                 const struct type *const types[SIDES], size_t element, struct request *request);

#endif
