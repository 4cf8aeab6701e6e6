/* Opening and closing an endpoint, and the calls that describe it. */
#include "host/core/endpoint.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/core/watch.h"
#include "host/report/report.h"
#include "host/report/tally.h"
#include "host/rma/rma.h"
#include "host/trace/live.h"
#include "host/worker/connect.h"

static void destroy(weir_endpoint *endpoint)
{
    endpoint_sign_off(endpoint);
    collectives_stop(&endpoint->collectives);
    messenger_destroy(&endpoint->messenger);
    collectives_destroy(&endpoint->collectives);
    placement_close(endpoint);
    gate_destroy(&endpoint->gate);
    free(endpoint);
}

/* Copies as much as both sides know of. A field that this release lacks must be zero. */
static int read_options(const struct weir_options *given, struct weir_options *options)
{
    *options = (struct weir_options){0};
    if (!given)
        return WEIR_OK;
    if (given->size < sizeof *options)
        return FAIL(WEIR_EINVAL, "the options' size is %zu; set it to sizeof(struct weir_options)",
                    given->size);
    *options = *given;
    bool unknown = options->flags & ~(uint64_t)(WEIR_THREAD_SAFE | WEIR_AS_COMPONENTS |
                                                WEIR_AS_LAYER | WEIR_AS_PROVIDER);
    for (size_t i = sizeof *options; i < given->size; i++)
        unknown |= ((const char *)given)[i] != 0;
    if (unknown)
        return FAIL(WEIR_EINVAL, "the options ask for something that Weir %s lacks; upgrade it",
                    weir_version());
    return WEIR_OK;
}

static enum adapter adapter_of(uint64_t flags)
{
    if (flags & WEIR_AS_COMPONENTS)
        return ADAPTER_COMPONENTS;
    if (flags & WEIR_AS_LAYER)
        return ADAPTER_LAYER;
    return flags & WEIR_AS_PROVIDER ? ADAPTER_PROVIDER : ADAPTER_NONE;
}

int weir_open(const struct weir_options *given, weir_endpoint **result)
{
    struct weir_options options;
    int status = read_options(given, &options);
    if (status)
        return status;
    if (!result)
        return FAIL(WEIR_EINVAL, "weir_open() needs a place to put the endpoint");
    weir_endpoint *endpoint = aligned_alloc(CACHE_LINE, round_up(sizeof *endpoint, CACHE_LINE));
    if (!endpoint)
        return FAIL(WEIR_ENOMEM, "out of memory for an endpoint");
    memset(endpoint, 0, sizeof *endpoint);
    endpoint->nudge_fd = -1;
    gate_init(&endpoint->gate, options.flags & WEIR_THREAD_SAFE);
    collectives_init(&endpoint->collectives, &endpoint->messenger, watch_resume);
    const struct settings *settings = &endpoint->settings;

    status = settings_load(&endpoint->settings, options.settings);
    if (!status) {
        log_set_level((int)settings->log);
        status = messenger_init(&endpoint->messenger);
    }
    if (!status)
        status = placement_open(endpoint);
    if (!status) {
        endpoint->messenger.worker.trace =
            trace_open(settings, endpoint->messenger.worker.address.identity);
        endpoint->live = live_open(LIVE_ENDPOINT, settings);
        endpoint->messenger.worker.observed = report_is_wanted(settings) || checker_is_present;
        endpoint->collectives.may_offload = settings->dpu_collectives;
        rma_listen(&endpoint->messenger.worker);
        status = service_start(endpoint);
    }
    if (status) {
        char reason[ERROR_TEXT_SIZE];
        memcpy(reason, weir_last_error(), sizeof reason);
        destroy(endpoint);
        return FAIL(status, "%s", reason);
    }
    endpoint->report = report_open(settings, random_word(), adapter_of(options.flags));
    registry_add(endpoint);
    *result = endpoint;
    return WEIR_OK;
}

int weir_close(weir_endpoint *endpoint)
{
    if (!endpoint || atomic_load(&endpoint->gate.mode) == GATE_FORKED)
        return endpoint_refuse(endpoint);
    registry_remove(endpoint);
    service_stop(endpoint);
    endpoint_linger(endpoint, false, UINT64_MAX);
    destroy(endpoint);
    return WEIR_OK;
}

int weir_drain(weir_endpoint *endpoint)
{
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct worker *worker = &endpoint->messenger.worker;
    endpoint->messenger.refusing = true;
    endpoint_linger(endpoint, true, UINT64_MAX);
    return endpoint_leave(endpoint, worker->status ? worker_error(worker) : WEIR_OK);
}

int weir_group_open(weir_endpoint *endpoint, const weir_peer *peers, size_t count, weir_peer *group)
{
    if (!group || (!peers && count))
        return FAIL(WEIR_EINVAL, "weir_group_open() needs peers, and a place to put the group");
    int status = endpoint_enter(endpoint);
    for (size_t i = 0; !status && i < count; i++)
        if (peers[i] >= endpoint->messenger.worker.peer_count)
            return endpoint_leave(
                endpoint,
                FAIL(WEIR_EINVAL, "there is no peer %u; pass what weir_peer_add() gave", peers[i]));
    return status ? status
                  : endpoint_leave(endpoint,
                                   group_open(&endpoint->messenger.groups, peers, count, group));
}

int weir_group_close(weir_endpoint *endpoint, weir_peer group)
{
    const int status = endpoint_enter(endpoint);
    return status ? status
                  : endpoint_leave(endpoint, group_close(&endpoint->messenger.groups, group));
}

int weir_address(weir_endpoint *endpoint, void *address)
{
    if (!address)
        return FAIL(WEIR_EINVAL, "weir_address() needs %d bytes to write to", WEIR_ADDRESS_SIZE);
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    address_pack(&endpoint->messenger.worker.address, address);
    return endpoint_leave(endpoint, WEIR_OK);
}

int weir_listen(weir_endpoint *endpoint)
{
    const int status = endpoint_enter(endpoint);
    return status ? status : endpoint_leave(endpoint, worker_listen(&endpoint->messenger.worker));
}

int weir_peer_add(weir_endpoint *endpoint, const void *address, weir_peer *index)
{
    if (!address || !index)
        return FAIL(WEIR_EINVAL, "weir_peer_add() needs an address, and a place to put the peer");
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct peer *peer;
    if (!(status = peer_add(&endpoint->messenger.worker, address, &peer)))
        *index = peer->index;
    return endpoint_leave(endpoint, status);
}

int weir_make_thread_safe(weir_endpoint *endpoint)
{
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    endpoint_leave(endpoint, WEIR_OK);
    gate_make_thread_safe(&endpoint->gate);
    return WEIR_OK;
}

int weir_counter(weir_endpoint *endpoint, const char *name, uint64_t *value)
{
    if (!name || !value)
        return FAIL(WEIR_EINVAL, "weir_counter() needs a name, and a place to put the value");
    for (size_t row = 0; row < counter_row_count; row++) {
        if (strcmp(name, counter_rows[row].name) != 0)
            continue;
        const int status = endpoint_enter(endpoint);
        if (status)
            return status;
        *value = counter_get(endpoint_counters(endpoint), &counter_rows[row]);
        return endpoint_leave(endpoint, WEIR_OK);
    }
    return FAIL(WEIR_ENOTFOUND, "there is no counter \"%s\"; the statistics list the names", name);
}
