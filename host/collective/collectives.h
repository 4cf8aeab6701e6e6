/* What an endpoint does for its collectives beside their calls. */
#ifndef WEIR_COLLECTIVE_COLLECTIVES_H
#define WEIR_COLLECTIVE_COLLECTIVES_H

#include "host/collective/state.h"

/* It starts as zeros. */
void collectives_init(struct collectives *collectives, struct messenger *messenger,
                      void (*resume_watch)(struct collectives *collectives));
void collectives_tick(struct collectives *collectives, uint64_t now);
/* Before messenger_destroy(), which ends their requests; and after it. */
void collectives_stop(struct collectives *collectives);
void collectives_destroy(struct collectives *collectives);

static inline bool collectives_are_running(const struct collectives *collectives)
{
    return !LIST_EMPTY(&collectives->running);
}

/* What any thread can see of the runs that nobody waits for. */
struct outlook {
    uint32_t events; /* counts their starts and ends */
    uint32_t open;   /* zero if none has steps left. It changes as peers carry out steps */
};

struct outlook collectives_outlook(struct collectives *collectives);

#endif
