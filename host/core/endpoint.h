/* An endpoint: a messenger, behind a gate, with a service thread. */
#ifndef WEIR_CORE_ENDPOINT_H
#define WEIR_CORE_ENDPOINT_H

#include "host/base/idle.h"
#include "host/collective/collectives.h"
#include "host/core/gate.h"
#include "host/message/messenger.h"
#include "host/settings/settings.h"

struct weir_endpoint {
    struct gate gate;
    struct idle idle;
    uint32_t polls_put_off;
    struct messenger messenger;
    struct collectives collectives;

    _Atomic uint64_t last_tick; /* tells the service thread whether anyone is polling */
    pthread_t service;
    _Atomic bool stopping;  /* set before `nudge_fd` wakes the service thread; seq_cst */
    _Atomic bool new_paths; /* likewise; cleared with the gate */
    _Atomic bool unwatched; /* the service thread does not look for collectives that have stalled */
    int nudge_fd;           /* -1 while there is no such thread */

    struct hashed *tables[2]; /* the engine's lists, where they are in private memory */
    struct rtl_table *rtl;

    _Atomic(struct report *) report; /* set while the service thread runs; seq_cst */
    struct sampler *sampler;         /* NULL unless the application's waits are timed */
    struct live *live;
    int32_t (*rank_hook)(void *context, uint32_t flags);
    uint64_t last_published;
    struct weir_endpoint *next; /* in the registry */
    struct settings settings;
};

/* Why a call cannot enter. */
static inline int endpoint_refuse(const weir_endpoint *endpoint)
{
    if (!endpoint)
        return FAIL(WEIR_EINVAL, "the endpoint is NULL; pass what weir_open() gave");
    return FAIL(WEIR_EFORKED, "this endpoint was opened before fork(), and belongs to the parent; "
                              "open a new one in the child");
}

/* Every call starts with this. After an error the caller is outside, and must not leave. */
static inline int endpoint_enter(weir_endpoint *endpoint)
{
    return LIKELY(endpoint && gate_enter(&endpoint->gate)) ? WEIR_OK : endpoint_refuse(endpoint);
}

static inline int endpoint_leave(weir_endpoint *endpoint, int result)
{
    messenger_leave(&endpoint->messenger);
    gate_leave(&endpoint->gate);
    return result;
}

/* Also gives up the core if there has long been nothing to do. */
static inline int endpoint_leave_idly(weir_endpoint *endpoint, int result, bool worked)
{
    const bool yield = idle_should_yield(&endpoint->idle, worked || result);
    endpoint_leave(endpoint, result);
    if (UNLIKELY(yield))
        idle_yield(&endpoint->idle);
    return result;
}

/* chores.c */

void endpoint_tick(weir_endpoint *endpoint);

/* One round of progress, with the timers now and then. Returns zero if there was nothing to do. */
static inline int endpoint_progress(weir_endpoint *endpoint)
{
    enum { POLLS_PER_TICK = 256 };
    if (UNLIKELY(++endpoint->messenger.worker.polls % POLLS_PER_TICK == 0))
        endpoint_tick(endpoint);
    return messenger_progress(&endpoint->messenger);
}

/*
 * Waits until the sends that have completed, or all sends, and collectives, are out of our hands.
 * Meanwhile it refuses the messages that no receive accepts, since their senders may be waiting
 * likewise.
 */
void endpoint_linger(weir_endpoint *endpoint, bool for_all_sends, uint64_t deadline);

/* Brings in the counters that other parts keep. */
const struct counters *endpoint_counters(weir_endpoint *endpoint);

/* Delivers the final counters and ends the trace. The endpoint stays usable. */
void endpoint_sign_off(weir_endpoint *endpoint);

/* profile.c: what the statistics say of the application's calls. */
static inline void profile_count_message(weir_endpoint *endpoint, size_t length)
{
    struct counters *counters = &endpoint->messenger.worker.counters;
    COUNTER_AFTER(counters, messages_to_64b, counted_size(length))++;
    counters->message_bytes += length > SMALLEST_CLASS_BYTES ? length : 0;
}

void profile_gather(weir_endpoint *endpoint);

/* Around a run of the service thread. */
struct background {
    const struct request *last_done;
    uint64_t received_bytes;
};
struct background profile_begin_background(const weir_endpoint *endpoint);
void profile_end_background(weir_endpoint *endpoint, struct background before);

/* placement.c: opens the transports and the engine that the settings ask for. */
int placement_open(weir_endpoint *endpoint);
void placement_close(weir_endpoint *endpoint);

/* tcp_path.c: offers TCP in the address, dormant unless it is known to be needed. */
int tcp_path_open(weir_endpoint *endpoint, const struct transport_config *config, bool spans_hosts);

/* service.c */
int service_start(weir_endpoint *endpoint);
/* Has it look at the paths again. */
void service_nudge(weir_endpoint *endpoint);
void service_stop(weir_endpoint *endpoint);

/* census.c: if `weir queues` has asked. With the gate. */
void census_answer(weir_endpoint *endpoint);

/* registry.c: the process's open endpoints, for fork and exit. */
void registry_add(weir_endpoint *endpoint);
void registry_remove(weir_endpoint *endpoint);

#endif
