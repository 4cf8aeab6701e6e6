/* A posted receive: its key, and the three ways in which it stops being posted. */
#ifndef WEIR_MESSAGE_POSTED_H
#define WEIR_MESSAGE_POSTED_H

#include "engine/publisher.h"
#include "host/message/matching.h"
#include "host/wire/shared_table.h"

/* The slot of a receive that its sender may fill. published.h has the rest. */
struct published {
    struct publication publication; /* with an engine in this process */
    struct transport_slot *slot;
    struct request *receive;
    bool recalled;

    /* Once its message is here, and until the ordinary ones before it are. */
    bool landed;
    union wire_header header;
    size_t length;
    struct message *message; /* if it came past the slot */
    LIST_ENTRY(published) link;
};

static inline struct match_entry match_key(const struct peer *peer, uint64_t tag, uint64_t ignore,
                                           uint64_t cookie)
{
    return (struct match_entry){tag, ignore, peer ? peer->identity : MATCH_ANY_SOURCE, cookie};
}

static inline struct match_entry posted_key(const struct request *receive)
{
    const uint32_t key = receive->marks & REQUEST_KEYED ? receive->region->key : 0;
    return match_key(receive->peer, receive->tag, receive->ignore,
                     posted_cookie(receive->index, key));
}

static inline struct request *posted_of_cookie(struct worker *worker, uint64_t cookie)
{
    return request_at(&worker->requests, (uint32_t)cookie);
}

/* A hint_setter, whose context is the worker. */
void posted_set_hint(void *worker, uint64_t cookie, uint32_t hint);

/* Gives up the key or the slot by which senders could reach it. */
void posted_conceal(struct worker *worker, struct request *receive);

/* It has met a header as that arrived. */
void posted_meet_header(struct request *receive, struct peer *peer, const union wire_header *header,
                        const void *payload, size_t length);
/* It has met a message that was waiting, which this frees. `under_way`: a daemon is moving it. */
void posted_meet_message(struct request *receive, struct message *message, bool under_way);
/* It is off the engine's books, and ends with its `status`. */
void posted_withdrawn(struct matching *matching, struct request *receive);

#endif
