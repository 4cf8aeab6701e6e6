/*
 * Tagged messages over the transports: the state of one endpoint, and what the files of this
 * folder ask of each other. One thread at a time is in here; host/core sees to that.
 */
#ifndef WEIR_TRANSFER_H
#define WEIR_TRANSFER_H

#include "engine/publisher.h"
#include "host/base/error.h"
#include "host/match/map.h"
#include "host/match/matcher.h"
#include "host/memory/memory.h"
#include "host/trace/trace.h"
#include "host/transfer/assist.h"
#include "host/transfer/group.h"
#include "host/transfer/link.h"
#include "host/transfer/request.h"

/* A message that has arrived before its receive. */
struct message {
    struct message *next, *previous;
    struct peer *peer;
    uint64_t tag, data, length;
    uint32_t arrived; /* bytes of an eager payload */
    bool eager;
    _Alignas(8) char payload[]; /* a struct wire_offer, unless it is eager */
};

/* What host/rma hears of. Each may be NULL. */
struct transfer_client {
    void (*message)(void *context, struct peer *peer, const union wire_header *header,
                    const void *payload, size_t length);
    void (*immediate)(void *context, struct peer *peer, uint32_t value);
    void (*peer_ended)(void *context, struct peer *peer);
    /* Runs after each poll while it is set; returns zero if there was nothing to do. */
    int (*progress)(void *context);
    /* Every peer has ended, and the transports are still open. */
    void (*destroy)(void *context);
    void *context;
};

struct transfer {
    struct requests requests;
    struct peer **peers;
    uint32_t peer_count;
    int status;     /* not zero once the endpoint is broken */
    uint32_t polls; /* the application's own */
    size_t eager_limit, publish_from;
    struct path paths[PATHS];
    struct outbox *waiting;
    struct peer *ended; /* and not yet settled */
    struct assist assist;
    struct trace *trace; /* NULL unless one is being recorded */
    struct counters counters;

    struct remote *remote; /* if the engine runs in a daemon; `matcher` is then unused */
    struct matcher matcher;
    struct publisher publisher; /* wraps its posted list, if receives can be published */
    struct matcher untagged;    /* its engine has no room, so the host matches */

    struct message messages; /* closes the ring of all */
    struct credits credits;
    struct groups groups;
    uint64_t injected_bytes; /* copies that wait to be sent */
    /* What messages and copies take of the heap: now, and at most before and since the last trim.
     */
    uint64_t heap_bytes, earlier_heap_peak, heap_peak;
    uint64_t next_trim;
    uint64_t
        orphaned_at; /* since when a patient receive may have waited for a peer that has left */
    uint32_t sends;  /* that have started and not ended */
    uint32_t keyed_offers;
    uint32_t claims;

    struct hashed *identities; /* to the indices of peers */
    struct links links;
    struct transfer_client rma;
    struct address address;
    struct counters untagged_counters; /* kept apart: the engine could not have matched these */
    bool closing, wound_up, losing;
    bool refusing; /* the messages that no receive accepts */
    char reason[ERROR_TEXT_SIZE];
};

/* transfer.c */
extern const struct transport_handlers transfer_handlers;

/* The caller then fills in the paths, the address and the matcher. */
int transfer_init(struct transfer *transfer, size_t eager_limit, uint64_t unexpected_budget);

int transfer_start_matcher(struct transfer *transfer, struct matcher *matcher,
                           struct match_list posted, struct match_list unexpected,
                           struct counters *counters);

static inline void transfer_count_heap(struct transfer *transfer, size_t bytes)
{
    counter_raise(&transfer->heap_peak, transfer->heap_bytes += bytes);
}

/* Returns zero if there was nothing to do. */
int transfer_progress(struct transfer *transfer);
void transfer_tick(struct transfer *transfer, uint64_t now);

/* One branch for all that small messages within a node do not need. */
static inline bool transfer_has_more(const struct transfer *transfer)
{
    return (uintptr_t)transfer->paths[PATH_NETWORK].transport | (uintptr_t)transfer->ended |
           (uintptr_t)transfer->rma.progress | (uintptr_t)transfer->waiting |
           (uintptr_t)transfer->assist.peers | transfer->credits.starved;
}

/* The depths of the queues now, engine and host together. */
void transfer_depths(const struct transfer *transfer, uint64_t *posted, uint64_t *unexpected);

/* Whether a send that has completed is still in our hands. */
bool transfer_owes(const struct transfer *transfer);
/* Says in the log whom the sends under way are waiting for. */
void transfer_explain_wait(const struct transfer *transfer);

/* Ends every peer and every operation. */
void transfer_shut(struct transfer *transfer);
void transfer_destroy(struct transfer *transfer);

/* For a fault after which order or delivery cannot be promised. Safe in a handler. */
__attribute__((cold)) void transfer_break(struct transfer *transfer, int status,
                                          const char *reason);

/* Sets the error text of a broken endpoint, and returns its status. */
static inline int transfer_error(const struct transfer *transfer)
{
    return FAIL(transfer->status, "%s", transfer->reason);
}

/* As outbox_post(), for a message whose loss would hang the peer. */
void transfer_post(struct transfer *transfer, struct outbox *outbox,
                   const union wire_header *header, const void *payload, size_t length,
                   unsigned flags);

/*
 * Takes the lock on the posted table, unless we hold it. False if the endpoint is broken.
 * assist_leave() decides whether to give it back.
 */
static inline bool assist_lock(struct transfer *transfer)
{
    return LIKELY(!transfer->assist.open) || assist_wait(transfer);
}

/* Untagged messages never reach the engine, so they are not recorded. */
static inline bool is_traced(const struct transfer *transfer, bool untagged)
{
    return UNLIKELY(transfer->trace) && !untagged;
}

/* send.c */
int transfer_send(struct transfer *transfer, struct peer *peer, const void *buffer, size_t length,
                  uint64_t tag, uint64_t data, uint32_t flags, void *context);
void send_finish(struct request *request, int status);
/* Gives the send a key, unless it has one. False if that cannot be done now. */
bool send_register(struct request *request);
struct wire_offer send_prepare_offer(struct request *request);
void send_offered(struct request *request);

static inline bool send_may_be_eager(const struct transfer *transfer, const struct peer *peer,
                                     size_t length, uint32_t flags)
{
    return length <= transfer->eager_limit && !(flags & WEIR_SYNCHRONOUS) &&
           peer->credits >= (int64_t)eager_cost(length);
}

static inline void send_count_eager(struct transfer *transfer, struct peer *peer, size_t length)
{
    peer->credits -= (int64_t)eager_cost(length);
    transfer->counters.sent_eager++;
}

/* receive.c. A NULL peer stands for any. */
int transfer_receive(struct transfer *transfer, struct peer *peer, weir_peer source, void *buffer,
                     size_t length, uint64_t tag, uint64_t ignore, uint32_t flags, void *context);
int transfer_probe(struct transfer *transfer, struct peer *peer, uint64_t tag, uint64_t ignore,
                   uint32_t flags, struct weir_completion *found);
int transfer_receive_claimed(struct transfer *transfer, weir_message message, void *buffer,
                             size_t length, uint32_t flags, void *context);
/* Drops every message that waits for a receive, and tells the senders of offers. Not in a handler.
 */
void transfer_refuse_messages(struct transfer *transfer);
/* Ends a posted receive with this status, unless it turns out to be matched. */
void receive_withdraw(struct transfer *transfer, struct request *request, int status,
                      const char *reason);

/* The end of that, once the receive is off the engine's books. */
void receive_withdrawn(struct transfer *transfer, struct request *request);
/* Gives up the key or the slot by which senders could reach a posted receive. */
void receive_unexpose(struct transfer *transfer, struct request *request);
struct match_entry receive_key(const struct request *request);

static inline struct match_entry receive_key_of(const struct peer *peer, uint64_t tag,
                                                uint64_t ignore, uint64_t cookie)
{
    return (struct match_entry){tag, ignore, peer ? peer->identity : MATCH_ANY_SOURCE, cookie};
}

static inline void receive_describe(struct request *request, struct peer *peer, void *buffer,
                                    size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                                    void *context)
{
    request->operation = WEIR_RECEIVE;
    request->state = REQUEST_POSTED;
    request->flags = flags;
    request->context = context;
    request->buffer = buffer;
    request->length = length;
    request->peer = peer;
    request->tag = tag;
    request->ignore = ignore;
}

/* The receive has matched this message. */
static inline void receive_bind(struct transfer *transfer, struct request *request,
                                struct peer *peer, uint64_t tag, uint64_t data, size_t length)
{
    __builtin_prefetch(request->context); /* whoever takes the completion starts there */
    if (UNLIKELY(request->region))
        receive_unexpose(transfer, request);
    request->peer = peer;
    request->tag = tag;
    request->data = data;
    request->message_length = length;
    request->length = smaller(request->length, length);
}

/* A posted receive's cookie is its request's index, below its buffer's key if senders may use it.
 */
static inline struct request *request_of_cookie(struct transfer *transfer, uint64_t cookie)
{
    return request_at(&transfer->requests, (uint32_t)cookie);
}

/* arrive.c */
void arrive_head(struct transfer *transfer, struct peer *peer, const union wire_header *header,
                 const void *payload, size_t length);
/* The rest of that, for an eager head that has found its receive. */
void arrive_eager(struct transfer *transfer, struct request *request, struct peer *peer,
                  const union wire_header *header, const void *payload, size_t length);
void arrive_more(struct transfer *transfer, struct peer *peer, const void *payload, size_t length);
static inline uint64_t head_length(const union wire_header *header, const void *payload)
{
    return header->type == WIRE_EAGER ? header->length
                                      : ((const struct wire_offer *)payload)->length;
}

/* False, and the peer ends, if a head cannot be what it says. */
bool head_is_sound(struct peer *peer, const union wire_header *header, size_t length);
/* NULL, and the endpoint breaks, if memory has run out. */
struct message *message_create(struct transfer *transfer, struct peer *peer,
                               const union wire_header *header, const void *payload, size_t length);
/* Gives a message to its receive, and frees it. `under_way` is as for rendezvous_accept(). */
void message_deliver(struct transfer *transfer, struct message *message, struct request *request,
                     bool under_way);

/* Frees a message that no receive will ever get. */
void message_refuse(struct transfer *transfer, struct message *message);

static inline struct message *message_of_cookie(uint64_t cookie)
{
    return (struct message *)(uintptr_t)cookie;
}

/* rendezvous.c */
/* Registers the request's buffer on a path. False if that cannot be done now. */
bool request_register(struct request *request, struct path *path, unsigned access);
/* An operation on the request's buffer whose completion ends the request. NULL without memory. */
struct transport_operation *movement_create(struct request *request, enum transport_kind kind,
                                            size_t length, uint64_t address, uint32_t key);
void movement_submit(struct transport_operation *operation);
/* The receiver's answer to a matched offer. `under_way`: whoever matched it is moving the payload.
 */
void rendezvous_accept(struct request *receive, const struct wire_offer *offer, bool under_way);
/* The sender's, if it has made the match itself. False if the receiver must fetch the payload. */
bool rendezvous_push(struct request *send, uint32_t receive, uint64_t address, uint32_t key,
                     size_t capacity);
void rendezvous_on_refusal(struct peer *peer, const union wire_header *header);
void rendezvous_on_pull(struct peer *peer, const union wire_header *header);
void rendezvous_on_data(struct peer *peer, const union wire_header *header, const void *payload,
                        size_t length);
void rendezvous_on_immediate(struct peer *peer, enum immediate_kind kind, uint32_t index);

#endif
