/*
 * Takes back the selector's choice of the PML if any rank may pass GPU memory, or if the job is to
 * survive faults. The `coll` and `osc` components then find no endpoint, and decline too.
 *
 * The ranks must agree after the runtime has started, and before Open MPI reads which PML is
 * wanted. It opens its allocators between the two, so this is loaded as one, and declines to be
 * one.
 */
#include <stdlib.h>

#include "host/adapters/common/claim.h"
#include "host/adapters/common/gpu.h"
#include "host/adapters/common/log.h"
#include "host/adapters/common/settings.h"
#include "host/adapters/ompi/versions.h"

#include <opal/mca/allocator/allocator.h>

static char key[] = "weir.gpu";

/* A collective. A rank whose word is missing counts as having one. */
static bool any_rank_has_gpu(bool own)
{
    const opal_vpid_t ranks = ranks_in_job();
    if (ranks == 1)
        return own;
    int status;
    OPAL_MODEX_SEND_VALUE(status, MODEX_SCOPE, key, &own, MODEX_BOOL);
    modex_exchange();
    opal_process_name_t name = OPAL_PROC_MY_NAME;
    for (name.vpid = 0; name.vpid < ranks; name.vpid++) {
        bool theirs = true, *place = &theirs;
        OPAL_MODEX_RECV_VALUE(status, key, &name, &place, MODEX_BOOL);
        if (status != OPAL_SUCCESS || theirs)
            return true;
    }
    return false;
}

/*
 * All ranks have one build of the library, so either all vote, or none does and nobody waits. What
 * the library accepts is no guide: in version 5 that depends on the devices of each host.
 */
static bool job_may_use_gpu(void)
{
    const enum buffers_choice buffers = plugin_settings().buffers;
    const unsigned accepted = gpu_kinds_of_library(GPU_ANY, NULL);
    const bool own =
        buffers == BUFFERS_AUTO ? gpu_kinds_present(accepted) != 0 : buffers == BUFFERS_DEVICE;
    return is_built_for_gpus() || accepted ? any_rank_has_gpu(own) : own;
}

static void say_faults_are_declined(void)
{
    plugin_log(WEIR_LOG_WARNING, "this job is left to the MPI library, since Weir has no part in "
                                 "its fault tolerance. To use Weir, leave out --with-ft");
}

static int consider(void)
{
    void (*const explain)(void) = tolerates_faults()  ? say_faults_are_declined
                                  : job_may_use_gpu() ? gpu_say_declined
                                                      : NULL;
    if (explain) {
        unsetenv("OMPI_MCA_pml");
        plugin_claim_job(); /* or the MPI layer would ask again, and say so again */
        if (OPAL_PROC_MY_NAME.vpid == 0)
            explain();
    }
    return OPAL_ERR_NOT_AVAILABLE;
}

__attribute__((visibility("default")))
mca_allocator_base_component_t mca_allocator_weir_component = {
    .allocator_version = {MCA_ALLOCATOR_BASE_VERSION_2_0_0, .mca_component_name = "weir",
                          .mca_open_component = consider},
};
