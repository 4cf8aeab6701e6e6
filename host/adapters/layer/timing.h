#ifndef WEIR_LAYER_TIMING_H
#define WEIR_LAYER_TIMING_H

#include "host/adapters/layer/calls.h"

/* If statistics are wanted: times the blocking `calls`, and counts those left to the library. */
void timing_install(void *calls[CALLS]);

#endif
