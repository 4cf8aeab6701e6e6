/*
 * Progress while the receiver computes, with no thread. The engine's posted table lies in shared
 * memory, under a lock. A sender whose offer stays unread takes the lock, matches its own unread
 * messages in order, marks their headers, and writes the large payloads itself.
 *
 * It passes over a message that matches nothing. That keeps MPI's order: the message is looked at
 * again before any later one, and no receive that accepts it was there to be taken.
 *
 * The owner keeps the lock while no large receive is posted, so small messages never pay for it.
 */
#ifndef WEIR_TRANSFER_ASSIST_H
#define WEIR_TRANSFER_ASSIST_H

#include <stdatomic.h>

#include "engine/hashed.h"
#include "host/transfer/request.h"

struct transfer;

/* At the start of the shm annex. */
struct shared_table {
    /*
     * How often the owner has given it up, above the holder: zero, or one more than a process's
     * pulse. Taking acquires and giving up releases.
     */
    _Alignas(CACHE_LINE) _Atomic uint64_t lock;
    _Alignas(CACHE_LINE) char table[];
};

struct assist {
    struct shared_table *shared; /* NULL if senders cannot reach the engine */
    bool open;                   /* we do not hold the lock */
    uint32_t keyed;              /* posted receives that a sender could fill */
    struct peer *peers;          /* that may have unread offers of ours */
};

/* The receiver's side. */

size_t assist_annex_bytes(uint32_t capacity);
/* Lays the posted table out in the annex, locked. */
struct match_list assist_share(struct transfer *transfer, uint32_t capacity);

bool assist_wait(struct transfer *transfer);
void assist_unlock(struct assist *assist);

/* Before control returns to the application. */
static inline void assist_leave(struct assist *assist)
{
    if (assist->keyed && !assist->open)
        assist_unlock(assist);
}

/* Gives a large receive a key, if a sender could use it. */
void assist_posting(struct transfer *transfer, struct request *receive);

/* The receive that a sender has marked a header with, or NULL if there is no such. */
struct request *assist_accept(struct transfer *transfer, struct peer *peer, uint32_t index);

/* The sender's side. */

void assist_offered(struct transfer *transfer, struct peer *peer);
int assist_progress(struct transfer *transfer);

#endif
