/* The functions by which Open MPI calls the component: three forms of each collective. */
#ifndef WEIR_COLL_ENTRIES_H
#define WEIR_COLL_ENTRIES_H

#include "host/adapters/coll/module.h"

void entries_install(mca_coll_base_module_t *module);
/* The same entries, each of which fails for want of memory. */
void entries_install_refusals(mca_coll_base_module_t *module);

#endif
