/* The accesses that an endpoint has started, and those that it carries out for its peers. */
#ifndef WEIR_RMA_ACCESS_H
#define WEIR_RMA_ACCESS_H

#include "host/rma/region.h"

struct access {
    struct ring link; /* among those to its peer */
    struct access *next;
    uint32_t id;
    uint8_t type, form, flags; /* as in its request */
    bool ordered;              /* waits for the earlier ones */
    bool awaiting;             /* a reply */
    bool staging;              /* the next piece goes in a message */
    bool launched;             /* a signal can follow it */
    struct peer *peer;
    uint64_t key, offset;
    char *buffer; /* the source of a write; else where the data goes, if anywhere */
    size_t length, done;
    const void *operands;
    size_t operands_length;
    void *copy; /* of the operands or the source, if it had to wait */

    const struct transport_region *loan;
    size_t loan_end;
    uint32_t operations; /* transport operations of ours that are under way */

    struct request *request; /* the completion of an access to a region */
    struct member *member;   /* or the target in a window */
};

struct access_queue {
    struct access *first, *last;
};

static inline void queue_append(struct access_queue *queue, struct access *access)
{
    access->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = access;
    queue->last = access;
}

/* What a peer has a part in, so that its end costs no search. It lasts as long as the endpoint. */
struct rma_peer {
    struct rma_peer *next;
    struct rma *rma;
    struct ring accesses, memberships;
    /* The order of the accesses to its regions. */
    uint32_t started;
    struct access_queue waiting;
};

/* atomic.c */
int atomic_check(const struct weir_atomic_request *atomic, size_t *bytes);
size_t atomic_vectors(uint32_t operation);
/* Lays out the vectors as the wire has them, and returns their length. */
size_t atomic_pack(const struct weir_atomic_request *atomic, size_t bytes, char *operands);
void atomic_apply(uint32_t operation, uint32_t type, char *target, const char *operands,
                  size_t bytes);

/* access.c: the origin's side. */
struct access access_atomic(const struct weir_atomic_request *atomic, size_t bytes, char *operands);
/* Made at the first call. NULL if memory has run out. */
struct rma_peer *rma_peer_of(struct rma *rma, struct peer *peer);
/* Connects to the peer, and gives a copy of the model an id. */
int access_create(struct rma *rma, const struct access *model, struct access **result);
/* An access to a region, which completes through weir_poll(). */
int access_start(struct rma *rma, const struct access *model, uint32_t flags, void *context);
/* Asks the target to carry out the rest. */
void access_request(struct access *access);
/* Registers the buffer from `done` on, or a piece of it, in place of an earlier loan. */
int access_borrow(struct access *access, unsigned rights);
void access_return_loan(struct access *access);
/* `reason` outlives the endpoint's use. */
void access_finish(struct access *access, int status, const char *reason);
void access_on_reply(struct rma *rma, struct peer *peer, const union rma_header *header,
                     const void *payload, size_t length);
void accesses_fail(struct peer *peer);
/* As memory_acquire(), but it settles for a piece, and then lowers `*length`. */
int borrow_piece(struct memory_domain *memory, const void *address, size_t *length, unsigned rights,
                 const struct transport_region **loan);

/* serve.c: the target's side. `region` is NULL if the key is wrong. */
void serve_request(struct weir_region *region, struct peer *peer, const union rma_header *header,
                   const void *payload, size_t length);

#endif
