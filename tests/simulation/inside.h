/* What the simulation needs of an endpoint's inside, without the names of all its parts. */
#ifndef WEIR_TESTS_SIMULATION_INSIDE_H
#define WEIR_TESTS_SIMULATION_INSIDE_H

#include "host/message/messenger.h"

struct messenger *inside_messenger(weir_endpoint *endpoint);
/* One turn of the service thread. Returns whether anything moved. */
bool inside_serve(weir_endpoint *endpoint);

#endif
