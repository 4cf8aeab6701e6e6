/* The calls that synchronise a window. */
#ifndef WEIR_OSC_EPOCHS_H
#define WEIR_OSC_EPOCHS_H

#include "host/adapters/osc/module.h"

void epochs_install(ompi_osc_base_module_t *entries);

#endif
