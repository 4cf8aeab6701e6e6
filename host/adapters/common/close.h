/* The end of a plug-in's endpoint. */
#ifndef WEIR_PLUGIN_CLOSE_H
#define WEIR_PLUGIN_CLOSE_H

#include <stdbool.h>

#include "host/adapters/common/log.h"

/*
 * MPI lets a program free the request of a send and finalise, so under MPI an endpoint `drains`.
 * It is gone even after an error, which is printed: no MPI library could do anything about it.
 */
static inline void plugin_close(weir_endpoint *endpoint, bool drains)
{
    if (drains && weir_drain(endpoint) < 0)
        plugin_log(WEIR_LOG_WARNING, "%s", weir_last_error());
    if (weir_close(endpoint) < 0)
        plugin_log(WEIR_LOG_WARNING, "%s", weir_last_error());
}

#endif
