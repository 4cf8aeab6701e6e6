/*
 * Flow control for eager messages. A sender starts with EAGER_CREDITS bytes, and waits when they
 * are spent. The receiver gives back those of a message that has found its receive.
 *
 * It withholds those of an unexpected message while the application is taking that sender's
 * messages, which slows the sender to its pace. Once the application is evidently after something
 * else, or has been away for a while, it gives them back too, so that no flood can deadlock. If its
 * budget has no room for that, it denies them, and the sender goes on by rendezvous.
 */
#ifndef WEIR_WORKER_CREDITS_H
#define WEIR_WORKER_CREDITS_H

#include "host/base/task.h"
#include "host/wire/messages.h"

struct peer;
struct worker;

enum credit_state { CREDITS_FLOWING, CREDITS_ASKED, CREDITS_DENIED };

/* Of the peer as a sender. */
struct credit_account {
    uint32_t owed;     /* earned back, and not yet sent */
    uint32_t withheld; /* part of `backlog` */
    uint64_t backlog;  /* what its unexpected messages cost */
    uint32_t polls;    /* the application's, when it was last seen to take one */
    uint64_t since;    /* the time of that, or zero until the next tick */
    bool starved, listed;
    struct peer *next;
};

struct credits {
    uint64_t used, budget;
    uint32_t senders; /* peers with a connection */
    uint32_t starved;
    struct task review;    /* runs while some sender is starved */
    struct peer *accounts; /* that withhold something, or are starved */
};

static inline size_t eager_cost(size_t length)
{
    return length + EAGER_OVERHEAD;
}

/* The sender's side. */

/* For a send that lacks credits. False once the receiver has denied them. */
bool credits_await(struct peer *peer);
void credits_on_grant(struct peer *peer, const union wire_header *header);

/* The receiver's side. */

void credits_return(struct peer *peer, size_t cost);
/* A message has become unexpected, or has stopped being so. */
void credits_withhold(struct peer *peer, size_t cost);
void credits_release(struct peer *peer, size_t cost);
void credits_on_request(struct peer *peer);
/* At each tick, and as the task `review`. */
void credits_review(struct worker *worker, uint64_t now);
int credits_review_starved(struct task *task);

#endif
