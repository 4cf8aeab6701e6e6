/* The accesses that an endpoint has started, and those that it carries out for its peers. */
#ifndef WEIR_RMA_ACCESS_H
#define WEIR_RMA_ACCESS_H

#include "host/rma/region.h"

/* Gathers the accesses that one call has started. */
struct ticket {
    struct request *request; /* to complete after the last; the ticket is then freed */
    uint32_t pending;        /* one more while the call goes on */
    int status;              /* the first error */
    const char *reason;
    bool abandoned; /* the call has failed, so nothing completes */
};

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
    struct ticket *ticket;   /* with a member; may be NULL */
    struct span result;      /* of a piece; it holds a reference to the layout */
};

/* Whether it has no further use for its caller's memory. */
static inline bool access_is_copied(const struct access *access)
{
    return access->type == RMA_PIECE && !(access->flags & RMA_READS);
}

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
    struct ring accesses, memberships, mappings;
    /* The order of the accesses to its regions. */
    uint32_t started;
    struct access_queue waiting;
};

/* atomic.c */
int atomic_check(const struct weir_atomic_request *atomic, size_t *bytes);
size_t atomic_vectors(uint32_t operation);
/* Lays out the vectors as the wire has them, and returns their length. */
size_t atomic_pack(const struct weir_atomic_request *atomic, size_t bytes, char *operands);
/* As weir_atomic_element(), and also for pairs, which here have no padding. */
size_t atomic_packed_element(uint32_t operation, uint32_t type);
/* Reads only the vectors that the operation has. */
void atomic_apply(uint32_t operation, uint32_t type, char *target, const char *operands,
                  const char *compares, size_t bytes);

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
void ticket_end(struct ticket *ticket, int status, const char *reason);
void access_on_reply(struct rma *rma, struct peer *peer, const union rma_header *header,
                     const void *payload, size_t length);
void accesses_fail(struct peer *peer);
/* As memory_acquire(), but it settles for a piece, and then lowers `*length`. */
int borrow_piece(struct memory_domain *memory, const void *address, size_t *length, unsigned rights,
                 const struct transport_region **loan);

/* serve.c: the target's side. `region` is NULL if the key is wrong. */
void serve_request(struct weir_region *region, struct peer *peer, const union rma_header *header,
                   const void *payload, size_t length);
/* `data` may be NULL. */
void serve_reply(struct peer *peer, uint32_t id, enum refusal refusal, size_t moved,
                 const void *data);

#endif
