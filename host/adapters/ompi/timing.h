/* If statistics are wanted, these put wrappers round the blocking entries, which time them. */
#ifndef WEIR_OMPI_TIMING_H
#define WEIR_OMPI_TIMING_H

#include "host/adapters/ompi/pml.h"

/* This comes first, once the endpoint is open. */
void timing_install_pml(mca_pml_base_module_t *module);
void timing_install_waits(ompi_request_fns_t *module);
void timing_install_collectives(mca_coll_base_module_t *module);
void timing_install_epochs(ompi_osc_base_module_t *module);

#endif
