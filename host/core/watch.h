/*
 * The service thread's watch on collectives. Nobody wakes it for one that all ranks have left
 * alone, and a system call at each start would cost more than a small one does. So while they are
 * in use on the host it looks in now and then, without the gate. Once it has taken one over, it
 * answers each round at once.
 */
#ifndef WEIR_CORE_WATCH_H
#define WEIR_CORE_WATCH_H

#include "host/core/endpoint.h"

#define WATCH_LONG_PAUSE_NS (8 * MILLISECOND)

struct watch {
    struct outlook seen;
    uint64_t seen_at, last_use, last_work;
    uint32_t polls; /* the application's, when we last had the gate */
    uint64_t takeovers;
    bool stalled;      /* some run is, and we have yet to take over */
    bool in_charge;    /* the application has not polled since we did */
    bool on_sockets;   /* TCP alone woke us last, and will for each next step */
    bool only_sockets; /* no peer needs a look */
};

/* `unpolled`: the time since anyone has made progress. */
void watch_look(weir_endpoint *endpoint, struct watch *watch, uint64_t now, uint64_t unpolled);
/* With the gate, after the service thread has made progress. */
void watch_review(weir_endpoint *endpoint, struct watch *watch);
/* The time until the next look; UINT64_MAX while there is nothing to watch. */
uint64_t watch_pause(const struct watch *watch, uint64_t now);

/* Has the service thread look again, if it has stopped. For the thread that has the gate. */
void watch_resume(struct collectives *collectives);

#endif
