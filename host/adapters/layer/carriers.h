/*
 * The handle of a window that Weir serves is that of a carrier: an empty window of the library's,
 * of this rank alone, which has the name, the attributes, the hints and the error handler. None of
 * this is for inside the gate.
 */
#ifndef WEIR_LAYER_CARRIERS_H
#define WEIR_LAYER_CARRIERS_H

#include <stdbool.h>

#include "host/adapters/layer/abi.h"

bool carrier_take(MPI_Info info, MPI_Win *carrier);

/* As MPI_Win_free(). One that is as new, but for its error handler, may be kept for the next. */
int carrier_give(MPI_Win *carrier, bool is_as_new);

/* Frees those that are kept. */
void carriers_end(void);

#endif
