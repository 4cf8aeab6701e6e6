/* Puts, gets and accumulates. */
#ifndef WEIR_OSC_ACCESSES_H
#define WEIR_OSC_ACCESSES_H

#include "host/adapters/osc/module.h"

void accesses_install(ompi_osc_base_module_t *entries);

#endif
