/* What an MPI library tells the tools about the application's calls. */
#include "host/core/endpoint.h"
#include "host/report/report.h"
#include "host/report/sampler.h"

int weir_set_rank_hook(weir_endpoint *endpoint, int32_t (*hook)(void *context, uint32_t flags))
{
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    endpoint->rank_hook = hook;
    return endpoint_leave(endpoint, WEIR_OK);
}

int weir_set_call_hook(weir_endpoint *endpoint, int (*hook)(void))
{
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    if (!hook || endpoint->sampler)
        status = FAIL(WEIR_EINVAL, "weir_set_call_hook() needs a hook, and takes only one");
    else if (report_is_wanted(&endpoint->settings))
        status = sampler_start(hook, &endpoint->sampler);
    return endpoint_leave(endpoint, status ? status : endpoint->sampler != NULL);
}

int weir_count_declined(weir_endpoint *endpoint, enum weir_call call)
{
    if (call < WEIR_CALL_SEND || call == WEIR_CALL_WAIT || call > WEIR_CALL_WINDOW)
        return FAIL(WEIR_EINVAL, "%d is no message, collective or window; see enum weir_call",
                    call);
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct counters *counters = &endpoint->messenger.worker.counters;
    if (call == WEIR_CALL_WINDOW)
        counters->library_windows++;
    else if (call >= WEIR_CALL_BARRIER)
        counters->library_collectives++;
    else
        counters->library_messages++;
    return endpoint_leave(endpoint, WEIR_OK);
}
