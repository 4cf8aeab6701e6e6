/* Handing a run to weir-dpu, and all that the host then tells it. See host/wire/schedules.h. */
#ifndef WEIR_COLLECTIVE_OFFLOAD_H
#define WEIR_COLLECTIVE_OFFLOAD_H

#include "host/collective/state.h"
#include "host/wire/schedules.h"

/* What a plan keeps once it has been considered for the daemon. */
struct offload {
    struct weir_plan *plan;
    uint32_t id;         /* zero unless the daemon holds the plan */
    uint32_t pair_count; /* zero if it never will */
    struct wire_pair *pairs;
    unsigned access[SCHEDULE_KEYS]; /* zero if no step touches that key */
    uint32_t rest;                  /* starts that stay on the host, after a refusal */
    uint64_t last_start;

    /* The run. */
    const struct transport_region *regions[SCHEDULE_KEYS];
    bool awaited;      /* the daemon has yet to say its last word */
    bool watched;      /* it counts among the runs that need the host */
    uint32_t flushed;  /* the pairs whose routes are known to have left */
    uint8_t last_word; /* PLAN_ENDED or PLAN_REFUSED, until that has been acted on */
    bool spoilt;
    struct wire_ending ending;
    struct task task;
    uint32_t handed_back, begun; /* of `steps` */
    uint32_t steps[];
};

/* The plans that the daemon holds, by their ids. */
struct offloads {
    struct offload *held[MOST_PLANS + 1];
    uint64_t starts;
};

/* False if the host must run it. Otherwise the run is `awaited`. */
bool offload_start(struct weir_plan *plan);
/* The daemon is done with the run's memory. */
void offload_release(struct weir_plan *plan);
/* The daemon has no room for this plan, so those that are idle give up theirs. */
void offload_withdraw(struct weir_plan *plan);
void offload_discard(struct weir_plan *plan);

/* For a run that is `awaited`. */
void offload_command(const struct weir_plan *plan, enum plan_type type, unsigned flags,
                     uint64_t tag, int status);

/* Whether the start, or a route that the run needs, is still in the host's hands. */
bool offload_is_unsent(struct weir_plan *plan);
/* Whether the service thread is to keep an eye on the run. */
void offload_set_watched(struct weir_plan *plan, bool watched);

#endif
