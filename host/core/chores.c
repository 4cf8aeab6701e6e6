/* What an endpoint does beside its calls: timers, counters, and handing over its last messages. */
#include <sched.h>
#include <unistd.h>

#include "host/core/endpoint.h"
#include "host/report/report.h"
#include "host/report/sampler.h"
#include "host/trace/live.h"
#include "rtl-model/loader.h"

/* After this long with no send ending, a closing endpoint sleeps between its polls. */
#define LINGER_SPIN_NS (50 * MILLISECOND)

__attribute__((cold)) static void publish(weir_endpoint *endpoint, uint64_t now)
{
    struct worker *worker = &endpoint->messenger.worker;
    struct memory_counters memory = {0};
    if (worker->paths[PATH_NETWORK].memory)
        memory_read_counters(worker->paths[PATH_NETWORK].memory, &memory);
    struct live_levels levels = {.pinned_bytes = memory.registered_bytes, .endpoints = 1};
    endpoint->messenger.tagged->ops->depths(endpoint->messenger.tagged, &levels.posted,
                                            &levels.unexpected);
    endpoint->last_published = now;
    live_publish(endpoint->live, endpoint_counters(endpoint), &levels);
    census_answer(endpoint);
    report_progress(endpoint->report, endpoint_counters(endpoint));
    trace_flush(worker->trace);
}

ASIDE void endpoint_tick(weir_endpoint *endpoint)
{
    const uint64_t now = now_ns();
    if (now - atomic_load_explicit(&endpoint->last_tick, memory_order_relaxed) <
        TRANSPORT_PATIENCE_NS / 8)
        return;
    atomic_store_explicit(&endpoint->last_tick, now, memory_order_relaxed);
    messenger_tick(&endpoint->messenger, now);
    collectives_tick(&endpoint->collectives, now);
    if (endpoint->messenger.refusing)
        messenger_refuse(&endpoint->messenger);
    if (now - endpoint->last_published >= LIVE_PERIOD_NS)
        publish(endpoint, now);
}

void endpoint_linger(weir_endpoint *endpoint, bool for_all_sends, uint64_t deadline)
{
    struct worker *worker = &endpoint->messenger.worker;
    uint64_t now = now_ns(), last_work = now;
    bool explained = false;
    worker->closing = true;
    while (now < deadline &&
           (messenger_owes(&endpoint->messenger) ||
            (for_all_sends && !worker->status &&
             (worker->sends || collectives_are_running(&endpoint->collectives))))) {
        const uint32_t sends = worker->sends;
        endpoint->messenger.refusing = true;
        worker->polls++;
        endpoint_tick(endpoint);
        const bool worked = messenger_progress(&endpoint->messenger);
        now = now_ns();
        if (sends != worker->sends || (worked && collectives_are_running(&endpoint->collectives)))
            last_work = now;
        if (!worked && now - last_work > LINGER_SPIN_NS)
            usleep(200);
        else if (!worked)
            sched_yield();
        if (!explained && now - last_work > LONG_WAIT_NS) {
            explained = true;
            messenger_explain_wait(&endpoint->messenger);
        }
    }
}

const struct counters *endpoint_counters(weir_endpoint *endpoint)
{
    struct counters *counters = &endpoint->messenger.worker.counters;
    profile_gather(endpoint);
    if (endpoint->rtl)
        counters->rtl_cycles = rtl_cycles(endpoint->rtl);
    if (endpoint->messenger.worker.paths[PATH_NETWORK].memory) {
        struct memory_counters memory;
        memory_read_counters(endpoint->messenger.worker.paths[PATH_NETWORK].memory, &memory);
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
    sampler_stop(endpoint->sampler);
    trace_close(endpoint->messenger.worker.trace);
    live_close(endpoint->live);
    endpoint->report = NULL;
    endpoint->sampler = NULL;
    endpoint->messenger.worker.trace = NULL;
    endpoint->live = NULL;
}
