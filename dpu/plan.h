/* An endpoint's room for collectives: the plans that its host has loaded, and their runs. */
#ifndef WEIR_DPU_PLAN_H
#define WEIR_DPU_PLAN_H

#include "dpu/service.h"
#include "host/wire/schedules.h"

#define NO_STEP UINT32_MAX

enum { MOVES_PER_ROOM = 16 };

enum pair_way { PAIR_UNDECIDED, PAIR_BY_DAEMONS, PAIR_BY_HOSTS };

struct pair_state {
    uint32_t first_step, sends, receives;
    /* The run. */
    uint32_t unmet;      /* from this step on, no receive has had its RTS */
    uint32_t open;       /* steps that have not ended */
    uint32_t unanswered; /* sends whose buffers the other daemon may be reading */
    uint8_t way;         /* an enum pair_way */
    bool queued;
};

enum step_phase {
    STEP_UNSTARTED,
    STEP_WAITING, /* for the way of its pair, or for an RTS */
    STEP_QUEUED,
    STEP_OFFERED, /* a send whose RTS has left */
    STEP_MOVING,
    STEP_ARRIVED, /* a receive that is queued for its FIN */
    STEP_ON_HOST,
    STEP_ENDED,
};

struct step_state {
    uint32_t pair, next_of_pair; /* of a send or a receive */
    /* The run. */
    uint8_t phase; /* an enum step_phase */
    bool has_rts;
    uint16_t chunks; /* of a reduction: under way */
    uint32_t key, partner;
    union {
        uint64_t address; /* this and the last two are from the RTS */
        uint64_t begun;   /* the bytes of a reduction */
    };
};

struct plan {
    struct client *client;
    uint32_t id;
    size_t bytes;           /* of its user's memory */
    size_t loaded, to_load; /* of its pairs and steps, which lie end to end */
    struct wire_plan head;
    struct wire_pair *pairs;
    struct schedule_step *steps;
    struct step_state *step_states;
    struct pair_state *pair_states;
    _Atomic uint32_t *counters;
    /* A ring of what can be done now: steps, and above them pairs that are owed a word. */
    uint32_t *queue;

    /* The run. */
    bool running, spoilt;
    bool due;    /* it needs a turn */
    bool parted; /* it has failed, and its pairs are queued to hear of that */
    uint64_t tag, serial;
    struct wire_buffer buffers[SCHEDULE_KEYS];
    uint32_t cursor, left;
    uint32_t first_queued, queued;
    uint32_t undecided, unanswered;
    uint32_t moving;          /* payloads, copies and chunks of reductions */
    uint32_t relayed, direct; /* payloads and copies: all, and those in one step */
    uint64_t greet_at, patience;
    struct wire_ending ending;
    LIST_ENTRY(plan) in_room, in_service;
};

struct payload {
    struct relay relay;
    struct plan *plan; /* NULL while it is free */
    uint32_t step;
};

struct room {
    struct plan *plans[MOST_PLANS + 1];
    size_t bytes;
    LIST_HEAD(, plan) running;
    struct reducer *reducer; /* once a plan has needed it */
    struct payload payloads[MOVES_PER_ROOM];
};

/* Its index, or the number of pairs. */
static inline uint32_t plan_find_pair(const struct plan *plan, uint64_t rank)
{
    uint32_t low = 0, high = plan->head.pair_count;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (plan->pairs[middle].rank == rank)
            return middle;
        if (plan->pairs[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return plan->head.pair_count;
}

#endif
