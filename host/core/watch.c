#include "host/core/watch.h"

#include <inttypes.h>
#include <sys/eventfd.h>

#include "host/transport/shm/shm.h"

/* Between looks at collectives, and for how long after the last of them. */
#define LOOK_PERIOD_NS (2 * MILLISECOND)
#define WATCH_NS (100 * MILLISECOND)
#define SHORTEST_NAP_NS (50 * MICROSECOND)

/* Each has cost a collective our patience. Ever fewer are logged. */
static void count_takeover(struct watch *watch)
{
    const uint64_t count = ++watch->takeovers;
    if (!(count & (count - 1)))
        log_line(WEIR_LOG_INFO,
                 "the service thread takes over collectives that were left alone; times so far: "
                 "%" PRIu64,
                 count);
}

void watch_review(weir_endpoint *endpoint, struct watch *watch)
{
    struct messenger *messenger = &endpoint->messenger;
    watch->in_charge =
        (watch->stalled || (watch->in_charge && watch->polls == messenger->worker.polls)) &&
        collectives_outlook(&endpoint->collectives).open;
    if (watch->stalled && watch->in_charge)
        count_takeover(watch);
    watch->polls = messenger->worker.polls;
    watch->stalled = false;
    watch->only_sockets = !messenger->worker.has_fast_peers;
    if (collectives_shm(&endpoint->collectives))
        shm_ask_to_be_woken(collectives_shm(&endpoint->collectives), watch->in_charge);
}

/* A run has stalled if neither the application nor a peer has moved it for a while. */
void watch_look(weir_endpoint *endpoint, struct watch *watch, uint64_t now, uint64_t unpolled)
{
    const struct outlook outlook = collectives_outlook(&endpoint->collectives);
    const bool same = outlook.events == watch->seen.events && outlook.open == watch->seen.open;
    watch->stalled = same && outlook.open && !watch->in_charge &&
                     smaller(now - watch->seen_at, unpolled) >= TRANSPORT_PATIENCE_NS;
    if (!same)
        watch->seen_at = now;
    if (!same || outlook.open)
        watch->last_use = now;
    watch->seen = outlook;
    /* Looks go on for a while after this, for a start that has just missed it. */
    if (watch->last_use == now || now - watch->last_use >= WATCH_NS / 2)
        atomic_store_explicit(&endpoint->unwatched, watch->last_use != now, memory_order_relaxed);
}

/* Peers on this node wake us for each round. For the others, a nap is a fraction of the wait. */
uint64_t watch_pause(const struct watch *watch, uint64_t now)
{
    if (watch->on_sockets &&
        (watch->in_charge || (watch->only_sockets && now - watch->last_use < WATCH_NS)))
        return WATCH_LONG_PAUSE_NS;
    if (watch->in_charge)
        return smaller(larger((now - watch->last_work) / 8, SHORTEST_NAP_NS), WATCH_LONG_PAUSE_NS);
    return now - watch->last_use < WATCH_NS ? LOOK_PERIOD_NS : UINT64_MAX;
}

ASIDE void watch_resume(struct collectives *collectives)
{
    weir_endpoint *endpoint = CONTAINER_OF(collectives, weir_endpoint, collectives);
    if (!atomic_load_explicit(&endpoint->unwatched, memory_order_relaxed) ||
        !collectives_outlook(collectives).open)
        return;
    atomic_store_explicit(&endpoint->unwatched, false, memory_order_relaxed);
    eventfd_write(endpoint->nudge_fd, 1);
}
