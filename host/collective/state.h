/* The collectives of one endpoint. One thread at a time is in here; host/core sees to that. */
#ifndef WEIR_COLLECTIVE_STATE_H
#define WEIR_COLLECTIVE_STATE_H

#include "host/base/copy.h"
#include "host/base/reduction.h"
#include "host/collective/blocks.h"
#include "host/collective/room.h"
#include "host/message/messenger.h"

/* A tag names the team, above a bit for persistent plans and the number of the call. */
enum { TAG_PERSISTENT = 1 << 23, TAG_CALLS = TAG_PERSISTENT - 1, TAG_TEAM_SHIFT = 24 };

enum { TEAM_STREAM = WEIR_UNTAGGED | REQUEST_FOR_TEAM };

/* A message's `data` is the plan's signature, above these. */
enum { DATA_SPOILT = 1, DATA_WHEREABOUTS = 2, DATA_SHIFT = 32 };

enum { KEPT_PLANS = 16 };

struct collectives {
    struct messenger *messenger;
    LIST_HEAD(, weir_plan) running;
    uint32_t calls; /* blocking ones; wraps */
    /* The service thread reads these without the gate. They order nothing. */
    _Atomic uint32_t on_host; /* runs that nobody waits for, and that have no slot */
    _Atomic uint32_t events;  /* counts the starts and ends of runs that nobody waits for */
    struct room room;

    LIST_HEAD(, weir_team) teams;
    LIST_HEAD(, weir_plan) plans;
    struct failure *failures;
    struct task review; /* ends the runs that a new failure concerns */

    /* One large block of scratch, between the runs that need it. */
    void *spare;
    size_t spare_bytes;
    bool spare_used; /* since the last trim */
    uint64_t next_trim;

    /* For help.c. */
    struct absentee *absentees;
    struct task help;
    char *bounce;

    /* With the engine in weir-dpu. */
    bool may_offload;
    struct offloads *offloads;
    struct inquiry *inquiries;
    struct hashed *tag_uses; /* how many teams have had each tag */
    int (*attend_offload)(struct task *task);
    void (*resume_watch)(struct collectives *collectives); /* a run has come to need the host */
};

struct weir_team {
    struct collectives *collectives;
    uint64_t tag;
    uint32_t rank, ranks, number;
    uint32_t calls, persistent_plans; /* so far; both wrap */
    uint32_t use;                     /* of its tag, from one; zero until it is needed */
    const struct failure *failure;
    struct weir_plan *kept[KEPT_PLANS]; /* for repeated calls, the likeliest first */
    void (*idle)(void *context);
    void *context;
    uint32_t references; /* the application's, and one for each plan */
    struct node_map map; /* once a plan has needed it */
    LIST_ENTRY(weir_team) link;
    struct peer *peers[];
};

/* How a rank's part in a run is to be found. */
struct whereabouts {
    uint32_t slot; /* from one; zero asks for messages */
    uint32_t generation;
    uint32_t
        would_pipe; /* it waits for the end, on a core of its own that is far from the other's */
};

enum pair_state { PAIR_UNDECIDED, PAIR_DIRECT, PAIR_BY_MESSAGES };

/* A rank of this node with which some transfer is large. All that pass between us go one way. */
struct pair {
    uint32_t rank;
    enum pair_state state;
    bool sends, receives; /* this rank does */
    struct whereabouts ours, theirs;
    struct slot *slots, *slot; /* its room, and its place there */
};

enum operand { NO_OPERAND, LEFT_OPERAND, RIGHT_OPERAND };

/* What the host keeps beside each step, and twice for each pair. */
struct step_state {
    struct continuation continuation; /* its request is NULL unless one is under way */
    struct weir_plan *plan;
    struct pair *pair;    /* may be NULL */
    uint32_t partner;     /* in a direct pair: the other's step */
    enum operand operand; /* of a receive: what it is to the next step, if that alone reads it */
};

/* A schedule with what it takes to run it, once at a time. */
struct weir_plan {
    struct weir_team *team;
    struct schedule schedule;
    struct schedule_step *steps;
    struct step_state *states;
    uint32_t signature;      /* which every message of the run carries */
    uint32_t straight_steps; /* the first ones, which are small */
    uint32_t pair_count;
    struct pair *pairs;
    bool persistent;
    bool busy;     /* from the start until the result has been handed over */
    bool unwanted; /* to be freed then */

    /* The run. */
    bool over, aborted;
    bool in_daemon; /* which keeps the counters, and counts as one of the requests */
    int status;
    const char *reason;
    uint64_t tag;
    char *memory[SCHEDULE_KEYS];
    _Atomic uint32_t *counters; /* its own, or those of its slot */
    uint32_t cursor, first_open;
    uint32_t left;     /* steps that have not ended, unless it has a slot */
    uint32_t requests; /* under way */
    struct slot *slot;
    struct transport_region *regions[SCHEDULE_KEYS];
    struct request *completion; /* NULL if a thread is waiting for it */
    struct task task;
    LIST_ENTRY(weir_plan) among_running;

    _Atomic uint32_t *own_counters;
    char *block;                      /* the scratch, and then the sides that are packed */
    size_t block_bytes, block_needed; /* what it has, and what it must have */
    struct offload *offload;          /* may be NULL */
    uint32_t starts;                  /* of a persistent plan, with the engine in weir-dpu; wraps */
    struct call call;
    LIST_ENTRY(weir_plan) among_all;
};

static inline struct worker *worker_of(const struct weir_team *team)
{
    return &team->collectives->messenger->worker;
}

/* NULL if there is none. */
static inline struct transport *collectives_shm(const struct collectives *collectives)
{
    struct transport *local = collectives->messenger->worker.paths[PATH_LOCAL].transport;
    return local && local->is_shm ? local : NULL;
}

static inline char *plan_address(const struct weir_plan *plan, struct schedule_place place)
{
    return (char *)((uintptr_t)plan->memory[place.key] + place.offset);
}

/* Part of a copy or a reduction, in this process. */
static inline void step_compute(const struct weir_plan *plan, const struct schedule_step *step,
                                uint64_t offset, uint64_t length)
{
    if (!length)
        return;
    char *to = plan_address(plan, step->to) + offset,
         *from = plan_address(plan, step->from) + offset;
    if (step->action == SCHEDULE_REDUCE)
        reduction_apply(plan->schedule.operation, plan->schedule.type, to, from,
                        plan_address(plan, step->with) + offset, length);
    else if (to != from) /* some programs pass a block of the output as their input */
        copy_bytes(to, from, length);
}

/* A message's `data`. */
static inline uint64_t plan_data(const struct weir_plan *plan, unsigned flags)
{
    return (uint64_t)plan->signature << DATA_SHIFT | flags;
}

/* Tells apart the runs that have one tag. */
static inline uint64_t plan_serial(const struct weir_plan *plan)
{
    return (uint64_t)plan->team->use << 32 | plan->starts;
}

/* For the counts that only the thread inside the endpoint changes. */
static inline void count_by(_Atomic uint32_t *count, int change)
{
    atomic_store_explicit(count,
                          atomic_load_explicit(count, memory_order_relaxed) + (uint32_t)change,
                          memory_order_relaxed);
}

#endif
