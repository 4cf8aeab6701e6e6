/*
 * Matching in weir-dpu: the spill protocol, put on the link. An eager message that is expected
 * comes with its match. Every other header is passed on as it arrives, so payloads wait here, and
 * events name them by number.
 */
#ifndef WEIR_MESSAGE_DAEMON_H
#define WEIR_MESSAGE_DAEMON_H

#include "host/match/spill.h"
#include "host/message/matching.h"

enum { MOST_RECENT = 1024 };

/*
 * The newest receives, which are in the engine and which the spill has yet to hear of. Most are
 * matched before any event needs its lists. One that has been matched leaves a NULL.
 */
struct recent {
    uint32_t end, room; /* places that have been used, and that may be */
    uint32_t count;
    struct request *receives[MOST_RECENT]; /* by their hints */
};

struct daemon_matching {
    struct matching base;
    struct link *link;
    struct spill spill;
    bool relaying;         /* of the match that is being handled */
    uint64_t headers;      /* the number of the last tagged one */
    struct hashed *listed; /* the numbers of the headers that the engine holds, to their messages */
    struct peer **sources; /* by the daemon's numbers for them, less one */
    uint32_t source_count;
    struct recent recent;
};

static inline struct daemon_matching *daemon_of(const struct matching *matching)
{
    return (struct daemon_matching *)matching;
}

static inline struct peer *daemon_sender(const struct daemon_matching *daemon, uint32_t source)
{
    return LIKELY(source - 1 < daemon->source_count) ? daemon->sources[source - 1] : NULL;
}

static inline bool daemon_is_recent(const struct daemon_matching *daemon,
                                    const struct request *receive)
{
    return daemon->recent.receives[receive->hint % MOST_RECENT] == receive;
}

/* Its POST has been sent. */
static inline void daemon_add_recent(struct daemon_matching *daemon, struct request *receive)
{
    struct recent *recent = &daemon->recent;
    ASSERT(recent->end < recent->room);
    recent->receives[receive->hint = recent->end++] = receive;
    counter_raise(&daemon->spill.counters->peak_posted,
                  daemon->spill.pending->count + ++recent->count);
}

/* For a receive that a delivery names. The caller ends it, and then calls spill_refill(). */
static inline void daemon_take(struct daemon_matching *daemon, const struct request *receive)
{
    struct recent *recent = &daemon->recent;
    if (UNLIKELY(!daemon_is_recent(daemon, receive))) {
        spill_take(&daemon->spill, receive->hint);
        return;
    }
    recent->receives[receive->hint % MOST_RECENT] = NULL;
    daemon->spill.counters->matched_engine++;
    if (!--recent->count) {
        spill_skip(&daemon->spill, recent->end);
        recent->end = 0;
    }
}

/* The receive that a delivery names. NULL unless the engine may have matched it for that peer. */
static inline struct request *daemon_receive(const struct daemon_matching *daemon,
                                             const struct peer *peer, uint32_t name)
{
    struct request *receive = request_find(&daemon->base.worker->requests, name, REQUEST_POSTED);
    return LIKELY(peer && !peer->assembly.length && receive &&
                  (receive->peer == peer || !receive->peer) &&
                  (daemon_is_recent(daemon, receive) ||
                   spill_has_sent(&daemon->spill, receive->hint, name)))
               ? receive
               : NULL;
}

/*
 * Asks the daemon to take this endpoint, and makes its link the worker's `engine`, which tells how
 * that ends. A capacity may be LINK_DEFAULT_CAPACITY. Destroy a result even after an error.
 */
int daemon_matching_open(struct worker *worker, struct path *path,
                         const struct transport_contact *contact, uint64_t ticket, uint64_t posted,
                         uint64_t unexpected, struct matching **result);

/* The sender whose header, or piece of an eager payload, the daemon has passed on; or NULL. */
struct peer *daemon_source(struct matching *matching, const union wire_header *header);

/* For a LINK_DELIVER, once it has attached. False as below. */
bool daemon_on_delivery(struct matching *matching, const union wire_header *header,
                        const void *payload, size_t length);

/* For all its other messages. False if no correct daemon sends this. */
bool daemon_on_message(struct matching *matching, const union wire_header *header,
                       const void *payload, size_t length);

#endif
