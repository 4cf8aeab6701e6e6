/* The calls that make and free communicators. */
#ifndef WEIR_LAYER_COMMUNICATORS_H
#define WEIR_LAYER_COMMUNICATORS_H

#include "host/adapters/layer/comm.h"

/* Takes the world and MPI_COMM_SELF, whose peers have been filled in. */
void communicators_start(struct comm *whole_world, struct comm *self);

#endif
