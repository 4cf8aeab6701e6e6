/* Blocking calls. Weir has no descriptor to sleep on, so they poll: eagerly, then with naps. */
#ifndef WEIR_OFI_WAIT_H
#define WEIR_OFI_WAIT_H

#include "provider.h"

#include <sched.h>

struct wait {
    uint64_t start;
    int timeout; /* milliseconds; negative for ever */
};

static inline bool wait_object_is_served(enum fi_wait_obj object)
{
    return object == FI_WAIT_NONE || object == FI_WAIT_UNSPEC || object == FI_WAIT_YIELD;
}

static inline struct wait wait_begin(int timeout)
{
    return (struct wait){now_ns(), timeout};
}

/* Gives up the core for a moment. Returns false once the time is up. */
static inline bool wait_pause(const struct wait *wait)
{
    uint64_t waited = now_ns() - wait->start;
    if (wait->timeout >= 0 && waited >= (uint64_t)wait->timeout * MILLISECOND)
        return false;
    /* A nap is a small share of the time already waited, so it adds little to the latency. */
    if (waited < 2 * MILLISECOND)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)smaller(waited / 64, MILLISECOND)}, NULL);
    return true;
}

#endif
