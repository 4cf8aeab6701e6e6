/* Opening and closing an endpoint, and the calls that describe it. */
#include "host/core/endpoint.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/report/report.h"
#include "host/report/tally.h"
#include "host/rma/rma.h"
#include "host/trace/live.h"
#include "rtl-model/loader.h"

/* After this long with no send ending, a closing endpoint sleeps between its polls. */
#define LINGER_SPIN_NS (50 * MILLISECOND)

int endpoint_refuse(weir_endpoint *endpoint)
{
    if (!endpoint)
        return FAIL(WEIR_EINVAL, "the endpoint is NULL; pass what weir_open() gave");
    return FAIL(WEIR_EFORKED, "this endpoint was opened before fork(), and belongs to the parent; "
                              "open a new one in the child");
}

__attribute__((cold)) static void publish(weir_endpoint *endpoint, uint64_t now)
{
    struct transfer *transfer = &endpoint->transfer;
    struct memory_counters memory = {0};
    if (transfer->paths[PATH_NETWORK].memory)
        memory_read_counters(transfer->paths[PATH_NETWORK].memory, &memory);
    struct live_levels levels = {.pinned_bytes = memory.registered_bytes, .endpoints = 1};
    transfer_depths(transfer, &levels.posted, &levels.unexpected);
    endpoint->last_published = now;
    live_publish(endpoint->live, endpoint_counters(endpoint), &levels);
    report_progress(endpoint->report, endpoint_counters(endpoint));
    trace_flush(transfer->trace);
}

ASIDE void endpoint_tick(weir_endpoint *endpoint)
{
    const uint64_t now = now_ns();
    if (now - atomic_load_explicit(&endpoint->last_tick, memory_order_relaxed) <
        TRANSPORT_PATIENCE_NS / 8)
        return;
    atomic_store_explicit(&endpoint->last_tick, now, memory_order_relaxed);
    transfer_tick(&endpoint->transfer, now);
    if (endpoint->transfer.refusing)
        transfer_refuse_messages(&endpoint->transfer);
    if (now - endpoint->last_published >= LIVE_PERIOD_NS)
        publish(endpoint, now);
}

void endpoint_linger(weir_endpoint *endpoint, bool for_all_sends, uint64_t deadline)
{
    struct transfer *transfer = &endpoint->transfer;
    uint64_t now = now_ns(), last_work = now;
    bool explained = false;
    transfer->closing = true;
    while (now < deadline &&
           (transfer_owes(transfer) || (for_all_sends && transfer->sends && !transfer->status))) {
        const uint32_t sends = transfer->sends;
        transfer->refusing = true;
        transfer->polls++;
        endpoint_tick(endpoint);
        const bool worked = transfer_progress(transfer);
        now = now_ns();
        if (sends != transfer->sends)
            last_work = now;
        if (!worked && now - last_work > LINGER_SPIN_NS)
            usleep(200);
        else if (!worked)
            sched_yield();
        if (!explained && now - last_work > LONG_WAIT_NS) {
            explained = true;
            transfer_explain_wait(transfer);
        }
    }
}

const struct counters *endpoint_counters(weir_endpoint *endpoint)
{
    struct counters *counters = &endpoint->transfer.counters;
    if (endpoint->rtl)
        counters->rtl_cycles = rtl_cycles(endpoint->rtl);
    if (endpoint->transfer.paths[PATH_NETWORK].memory) {
        struct memory_counters memory;
        memory_read_counters(endpoint->transfer.paths[PATH_NETWORK].memory, &memory);
        counters->registered_peak_bytes = memory.registered_peak_bytes;
        counters->registered_mean_bytes = memory.registered_mean_bytes;
        counters->registrations = memory.registrations;
        counters->registrations_waited = memory.registrations_waited;
        counters->registration_wait_ns = memory.registration_wait_ns;
        counters->registration_hits = memory.registration_hits;
    }
    return counters;
}

void endpoint_sign_off(weir_endpoint *endpoint)
{
    report_close(endpoint->report, endpoint_counters(endpoint));
    trace_close(endpoint->transfer.trace);
    live_close(endpoint->live);
    endpoint->report = NULL;
    endpoint->transfer.trace = NULL;
    endpoint->live = NULL;
}

static void destroy(weir_endpoint *endpoint)
{
    endpoint_sign_off(endpoint);
    transfer_shut(&endpoint->transfer);
    transfer_destroy(&endpoint->transfer);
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
    bool unknown = options->flags & ~(uint64_t)WEIR_THREAD_SAFE;
    for (size_t i = sizeof *options; i < given->size; i++)
        unknown |= ((const char *)given)[i] != 0;
    if (unknown)
        return FAIL(WEIR_EINVAL, "the options ask for something that Weir %s lacks; upgrade it",
                    weir_version());
    return WEIR_OK;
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
    gate_init(&endpoint->gate, options.flags & WEIR_THREAD_SAFE);
    const struct settings *settings = &endpoint->settings;

    status = settings_load(&endpoint->settings, options.settings);
    if (!status) {
        log_set_level((int)settings->log);
        status =
            transfer_init(&endpoint->transfer, settings->eager_limit, settings->unexpected_memory);
    }
    if (!status)
        status = placement_open(endpoint);
    if (!status) {
        endpoint->transfer.trace = trace_open(settings, endpoint->transfer.address.identity);
        endpoint->live = live_open(LIVE_ENDPOINT, settings);
        rma_listen(&endpoint->transfer);
        status = service_start(endpoint);
    }
    if (status) {
        char reason[ERROR_TEXT_SIZE];
        memcpy(reason, weir_last_error(), sizeof reason);
        destroy(endpoint);
        return FAIL(status, "%s", reason);
    }
    endpoint->report = report_open(settings, random_word());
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
    struct transfer *transfer = &endpoint->transfer;
    transfer->refusing = true;
    endpoint_linger(endpoint, true, UINT64_MAX);
    return endpoint_leave(endpoint, transfer->status ? transfer_error(transfer) : WEIR_OK);
}

int weir_group_open(weir_endpoint *endpoint, const weir_peer *peers, size_t count, weir_peer *group)
{
    if (!group || (!peers && count))
        return FAIL(WEIR_EINVAL, "weir_group_open() needs peers, and a place to put the group");
    int status = endpoint_enter(endpoint);
    for (size_t i = 0; !status && i < count; i++)
        if (peers[i] >= endpoint->transfer.peer_count)
            return endpoint_leave(
                endpoint,
                FAIL(WEIR_EINVAL, "there is no peer %u; pass what weir_peer_add() gave", peers[i]));
    return status ? status
                  : endpoint_leave(endpoint,
                                   group_open(&endpoint->transfer.groups, peers, count, group));
}

int weir_group_close(weir_endpoint *endpoint, weir_peer group)
{
    const int status = endpoint_enter(endpoint);
    return status ? status
                  : endpoint_leave(endpoint, group_close(&endpoint->transfer.groups, group));
}

int weir_address(weir_endpoint *endpoint, void *address)
{
    if (!address)
        return FAIL(WEIR_EINVAL, "weir_address() needs %d bytes to write to", WEIR_ADDRESS_SIZE);
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    address_pack(&endpoint->transfer.address, address);
    return endpoint_leave(endpoint, WEIR_OK);
}

int weir_peer_add(weir_endpoint *endpoint, const void *address, weir_peer *index)
{
    if (!address || !index)
        return FAIL(WEIR_EINVAL, "weir_peer_add() needs an address, and a place to put the peer");
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct peer *peer;
    if (!(status = peer_add(&endpoint->transfer, address, &peer)))
        *index = peer->index;
    return endpoint_leave(endpoint, status);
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
