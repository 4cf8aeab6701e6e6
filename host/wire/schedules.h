/*
 * Collectives in weir-dpu. A host loads a *plan* into its daemon once, and starts it for each call.
 * All of a run's memory stays on the host.
 *
 * Each rank decides by itself, at each start, where its schedule runs. So a daemon greets the
 * daemon of each rank that its run deals with. If that one has the run too, the two carry out the
 * pair's messages. If not, it asks its host, which answers once it has started the call itself; and
 * the first daemon then hands the steps of that pair back to its own host, as ordinary messages.
 *
 * A run is named by the tag of its collective, and a serial number that tells the uses of a tag
 * apart. So a message for a run that is not there can be dropped, and no daemon keeps any.
 */
#ifndef WEIR_WIRE_SCHEDULES_H
#define WEIR_WIRE_SCHEDULES_H

#include <weir.h>

#include "engine/schedule.h"
#include "host/wire/messages.h"

enum { MOST_PLANS = 64 /* of one endpoint */, MOST_PLAN_STEPS = 1 << 16 };

enum plan_type {
    /* From a host to its daemon. `id` names a plan, from 1 to MOST_PLANS. */
    PLAN_DEFINE = WIRE_FIRST_SCHEDULE, /* a struct wire_plan */
    PLAN_PIECE,                        /* the next bytes of its pairs, and then of its steps */
    PLAN_FORGET,
    PLAN_START, /* tag; data: the serial number; a struct wire_buffer for each key */
    /* These three may cross the end of the run. */
    PLAN_ON_HOST,    /* tag: a rank that no daemon will speak for; data: its negated status */
    PLAN_STEP_ENDED, /* tag: a step that was handed back; RUN_SPOILT */
    PLAN_ABORT,      /* data: the negated status */

    /* From the daemon to its host. */
    PLAN_STEP,  /* tag: a send or a receive that the host must start now; RUN_SPOILT */
    PLAN_ENDED, /* no daemon touches the buffers any more. tag, data: the payloads moved, and those
                   in one step; RUN_SPOILT; a struct wire_ending */
    PLAN_REFUSED, /* answers a start: there was no room for the plan, and nothing has been done */
    PLAN_INQUIRY, /* id: the host's rank; tag, data: a run; RUN_BY_HOST; who has asked for it */

    /* Between hosts: the answer, with the same id, tag and data. */
    RUN_ON_HOST,

    /* Between daemons, at no cost in credits. tag, data: a run; a struct wire_note. */
    RUN_HELLO, /* RUN_ANSWER */
    RUN_RTS,   /* a send has started. RUN_SPOILT */
    RUN_FIN,   /* it has been read */
    RUN_ABORT, /* the sender reads nothing more for this run */
};

enum run_flags {
    RUN_SPOILT = 1,  /* some lengths disagree, so the run goes on without touching memory */
    RUN_ANSWER = 2,  /* to a hello */
    RUN_BY_HOST = 4, /* the daemon has this run, but has handed that pair back */
};

/* A rank with which a schedule has messages. They are listed by rank. */
struct wire_pair {
    uint64_t identity;
    uint32_t rank;
    uint32_t daemon; /* its identity */
    uint8_t route[TRANSPORT_ROUTE_SIZE];
    uint32_t reserved;
};

struct wire_plan {
    struct schedule schedule;
    uint32_t pair_count;
    uint32_t signature; /* the same on all ranks whose calls agree */
};

struct wire_buffer {
    uint64_t address;
    uint32_t key; /* zero if no step touches the buffer */
    uint32_t reserved;
};

enum run_cause {
    RUN_SOUND,
    RUN_DISAGREES,   /* the rank has made another call */
    RUN_RANK_GONE,   /* it has closed or died */
    RUN_DAEMON_GONE, /* its daemon has, or the link to that */
    RUN_GIVEN_UP,    /* by its host */
    RUN_CAUSES,
};

struct wire_ending {
    int32_t status;
    uint32_t cause; /* an enum run_cause */
    uint32_t rank;
    uint32_t reserved;
};

struct wire_note {
    uint64_t to, from; /* the identities of the two ranks */
    uint32_t to_rank, from_rank;
    union {
        struct {
            uint32_t signature, sends, receives;
        } hello;
        struct {
            uint64_t address, length; /* of an RTS */
            uint32_t key;
            uint32_t step; /* of the rank that sends the payload */
        } message;
        struct wire_ending ending;
    };
};

static inline bool wire_is_for_daemons(uint8_t type)
{
    return type >= RUN_HELLO && type <= RUN_ABORT;
}

/* What has befallen another endpoint is, to this one, the failure of a peer. */
static inline int run_shared_status(int64_t status)
{
    return status == WEIR_ECLOSED || status == WEIR_ETRUNCATED ? (int)status : WEIR_EPEER;
}

_Static_assert(sizeof(struct wire_pair) == 40 && sizeof(struct wire_plan) == 56, "layout");
_Static_assert(sizeof(struct wire_buffer) == 16 && sizeof(struct wire_note) == 48, "layout");

#endif
