/* How an adapter inside the MPI library keeps the MPI layer from serving the same job. */
#ifndef WEIR_PLUGIN_CLAIM_H
#define WEIR_PLUGIN_CLAIM_H

#include <dlfcn.h>
#include <stdbool.h>

/* The layer's shim defines the flag, if it is preloaded, and reads it at the end of MPI_Init(). */
static inline void plugin_claim_job(void)
{
    bool *claimed = dlsym(RTLD_DEFAULT, "weir_job_is_claimed");
    if (claimed)
        *claimed = true;
    else
        dlerror();
}

#endif
