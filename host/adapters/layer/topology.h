/* A rank's neighbours in its communicator's topology. */
#ifndef WEIR_LAYER_TOPOLOGY_H
#define WEIR_LAYER_TOPOLOGY_H

#include "host/adapters/layer/comm.h"

/* Sets `comm->neighbours`, for which it may leave the gate. FORWARD if there is no topology. */
int comm_need_neighbours(struct comm *comm);

#endif
