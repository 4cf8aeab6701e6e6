/*
 * What every protocol of one endpoint works with: its requests, its peers and its transports.
 * Nothing in this folder knows a protocol or a way of matching. One thread at a time is in here;
 * host/core sees to that.
 */
#ifndef WEIR_WORKER_WORKER_H
#define WEIR_WORKER_WORKER_H

#include "host/base/error.h"
#include "host/memory/memory.h"
#include "host/report/counters.h"
#include "host/trace/trace.h"
#include "host/worker/link.h"
#include "host/worker/request.h"
#include "host/worker/unexpected.h"

struct worker_handlers {
    void (*connected)(struct peer *peer);
    /* Fails what depends on a peer that has ended. It runs as the peer's task. */
    int (*settle)(struct task *ending);
};

/* What host/rma hears of, or host/collective. Each may be NULL. */
struct worker_client {
    void (*message)(void *context, struct peer *peer, const union wire_header *header,
                    const void *payload, size_t length);
    void (*immediate)(void *context, struct peer *peer, uint32_t value);
    void (*peer_ended)(void *context, struct peer *peer);
    /* Every peer has ended, and the transports are still open. */
    void (*destroy)(void *context);
    void *context;
};

struct worker {
    struct requests requests;
    struct task *tasks;
    struct task *first_tasks; /* for the start of the next full round */
    struct peer **peers;
    uint32_t peer_count;
    int status;              /* not zero once the endpoint is broken */
    uint32_t keyed_receives; /* posted, and open to senders */
    uint32_t polls;          /* the application's own */
    bool polling;            /* the application is, so it is likely to poll again */
    bool in_service;         /* this thread is none of the application's */
    bool closing;
    bool observed; /* by the statistics or a memory checker, which the slower paths then tell */
    bool has_fast_peers; /* it has added one, other than itself, that is not reached by TCP */
    /*
     * For host/message/fast.h, while the engine is on this node and works: the local transport
     * if that is shm, and the length from which a receive may need a key or a slot.
     */
    struct transport *straight;
    size_t plain_below;
    size_t networks; /* paths other than the local one */
    size_t eager_limit, publish_from;
    size_t pin_above; /* a shorter payload is copied, where a transport pins */
    bool needs_card;  /* some peer is reached by RDMA */
    struct path paths[PATHS];
    struct trace *trace;       /* NULL unless one is being recorded */
    uint64_t sent_in_one_cell; /* and not yet in `counters`, where each belongs in two places */
    struct counters counters;

    uint32_t sends;        /* that have started and not ended */
    uint32_t keyed_sends;  /* those with a region */
    uint32_t fetches;      /* numbers each rendezvous that we receive; wraps */
    uint64_t copied_bytes; /* of sends that have completed, and are still in our hands */
    struct unexpected unexpected;
    struct credits credits;
    struct links links;
    /* What messages and copies take of the heap: now, and at most since and before the last trim.
     */
    uint64_t heap_bytes, heap_peak, earlier_heap_peak;

    const struct worker_handlers *handlers;
    struct worker_client rma, teams;
    /* TCP, until a peer needs it: it is in the address, but in none of the paths. */
    struct path dormant;
    void (*on_listening)(struct worker *worker); /* it has joined them */
    struct hashed *identities;                   /* to the indices of peers */
    struct address address;
    char reason[ERROR_TEXT_SIZE];
};

/* lifecycle.c */

/* The worker starts as zeros. The caller then fills in the paths and the address. */
int worker_init(struct worker *worker, const struct worker_handlers *handlers);
/* Gives back the memory of a burst that is over. */
void worker_trim(struct worker *worker);
/* Every peer has been settled. */
void worker_destroy(struct worker *worker);

/* Sets the error text of a broken endpoint, and returns its status. */
static inline int worker_error(const struct worker *worker)
{
    return FAIL(worker->status, "%s", worker->reason);
}

/* Breaks the endpoint, with the last error's text, unless `status` is zero. */
static inline bool worker_survives(struct worker *worker, int status)
{
    if (UNLIKELY(status))
        worker_break(worker, status, weir_last_error());
    return !status;
}

/* As outbox_post(), for a message whose loss would hang the peer. */
static inline void worker_post(struct worker *worker, struct outbox *outbox,
                               const union wire_header *header, const void *payload, size_t length,
                               unsigned flags)
{
    worker_survives(worker, outbox_post(outbox, header, payload, length, flags));
}

static inline void worker_count_heap(struct worker *worker, size_t bytes)
{
    counter_raise(&worker->heap_peak, worker->heap_bytes += bytes);
}

#endif
