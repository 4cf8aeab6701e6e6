/* This rank's neighbours in a communicator's topology. */
#ifndef WEIR_COLL_NEIGHBOURS_H
#define WEIR_COLL_NEIGHBOURS_H

#include "host/adapters/coll/module.h"

/* Open MPI adds the topology after it has made the module. NULL if memory has run out. */
const struct neighbours *neighbours_of(struct module *module);

#endif
