/* What Open MPI calls when it loads, starts and ends the PML. */
#include "host/adapters/common/claim.h"
#include "host/adapters/common/close.h"
#include "host/adapters/common/log.h"
#include "host/adapters/ompi/layouts.h"
#include "host/adapters/ompi/peers.h"
#include "host/adapters/ompi/pool.h"
#include "host/adapters/ompi/progress.h"
#include "host/adapters/ompi/reductions.h"
#include "host/adapters/ompi/timing.h"
#include "host/adapters/ompi/waits.h"

extern mca_pml_base_component_t mca_pml_weir_component;

#if OMPI_MAJOR_VERSION >= 5
static int note_closing(void)
{
    pml.closing = true;
    return OMPI_SUCCESS;
}
#endif

static int enable(bool enabled)
{
    if (!enabled)
        return OMPI_SUCCESS;
    waits_install();
#if OMPI_MAJOR_VERSION >= 5
    /* These run in reverse, and those that free windows and communicators are there already. */
    ompi_mpi_instance_append_finalize(note_closing);
#endif
    return OMPI_SUCCESS;
}

static int start_any(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++)
        if (requests[i] && requests[i]->req_type == OMPI_REQUEST_PML)
            requests[i]->req_start(1, &requests[i]);
    return OMPI_SUCCESS;
}

static int dump(ompi_communicator_t *communicator, int verbose)
{
    (void)communicator;
    (void)verbose;
    return OMPI_ERR_NOT_SUPPORTED;
}

static mca_pml_base_module_t module = {
    .pml_add_procs = peers_add_processes,
    .pml_del_procs = peers_remove_processes,
    .pml_enable = enable,
    .pml_progress = progress_once,
    .pml_add_comm = pml_add_communicator,
    .pml_del_comm = pml_remove_communicator,
    .pml_irecv_init = pml_prepare_receive,
    .pml_irecv = pml_start_receive,
    .pml_recv = pml_receive,
    .pml_isend_init = pml_prepare_send,
    .pml_isend = pml_start_send,
    .pml_send = pml_send,
    .pml_iprobe = pml_try_probe,
    .pml_probe = pml_probe,
    .pml_start = start_any,
    .pml_improbe = pml_try_claim,
    .pml_mprobe = pml_claim,
    .pml_imrecv = pml_start_receive_claimed,
    .pml_mrecv = pml_receive_claimed,
    .pml_dump = dump,
    .pml_max_contextid = LAST_CONTEXT,
    .pml_max_tag = INT32_MAX,
    .pml_flags = PML_FLAGS,
};

static int finalize(void)
{
    waits_remove();
    opal_progress_unregister(progress_once);
    if (pml.endpoint)
        plugin_close(pml.endpoint, true);
    pool_destroy();
    pml = (struct pml){0}; /* a later session starts the components again */
    return OMPI_SUCCESS;
}

static mca_pml_base_module_t *initialize(int *priority, bool progress_threads, bool mpi_threads)
{
    plugin_log_start();
    layouts_start();
    reductions_start();
    pml.component = &mca_pml_weir_component.pmlm_version;
    pml.threaded = progress_threads || mpi_threads || opal_using_threads();
    const struct weir_options options = {
        sizeof options, WEIR_AS_COMPONENTS | (pml.threaded ? WEIR_THREAD_SAFE : 0), NULL};
    const int status = weir_open(&options, &pml.endpoint);
    if (status)
        error_of_call(status);
    if (status || peers_publish() != OMPI_SUCCESS) {
        finalize();
        return NULL;
    }
    plugin_claim_job();
    weir_set_rank_hook(pml.endpoint, progress_rank_of);
    timing_install_pml(&module);
    *priority = 100;
    return &module;
}

__attribute__((visibility("default"))) mca_pml_base_component_t mca_pml_weir_component = {
    .pmlm_version = {PML_VERSION, .mca_component_name = "weir"},
    .pmlm_init = initialize,
    .pmlm_finalize = finalize,
};
