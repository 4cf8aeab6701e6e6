/*
 * The one interface for matching. local.c matches in this process, shared.c does so in a table that
 * senders can reach too, and daemon.c leaves it to weir-dpu. Each hands a receive and its message
 * to posted.h once they have met.
 */
#ifndef WEIR_MESSAGE_MATCHING_H
#define WEIR_MESSAGE_MATCHING_H

#include "host/worker/worker.h"

struct matching {
    const struct matching_ops *ops;
    struct worker *worker;
    bool is_tagged;         /* the other stream is not traced, and never published */
    bool counts_for_tuples; /* it is the engine that tells senders how many headers it has seen */
};

struct matching_ops {
    /* Lists a receive, or gives it its message. After an error nothing has changed. */
    int (*post)(struct matching *matching, struct request *receive);
    /* A sound header. One that lies in shared memory may still be marked by its sender. */
    void (*arrive)(struct matching *matching, struct peer *peer, const union wire_header *header,
                   const void *payload, size_t length);
    /*
     * Returns 1 and the message, or 0. After WEIR_EAGAIN, make progress and call again with the
     * same `ticket`, which is zero at first.
     */
    int (*probe)(struct matching *matching, const struct match_entry *key, bool claim,
                 uint64_t *ticket, struct message **found);
    /* Ends a posted receive with its `status`, now or later, unless it turns out to be matched. */
    void (*withdraw)(struct matching *matching, struct request *receive);
    /* Takes a published receive off the engine's books. False if the endpoint is broken. */
    bool (*retire)(struct matching *matching, struct request *receive);
    /* The sender has read this many adverts. NULL where the engine hears that by itself. */
    void (*unlist)(struct matching *matching, struct peer *peer, uint32_t adverts);
    /* Of engine and host together. */
    void (*depths)(const struct matching *matching, uint64_t *posted, uint64_t *unexpected);
    /* Gives back the memory of a burst that is over. */
    void (*trim)(struct matching *matching);
    void (*destroy)(struct matching *matching);
};

static inline struct trace *matching_trace(const struct matching *matching)
{
    return UNLIKELY(matching->worker->trace) && matching->is_tagged ? matching->worker->trace
                                                                    : NULL;
}

#endif
