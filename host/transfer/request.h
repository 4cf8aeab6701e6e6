/* Operations under way, and the queue of those that have ended. */
#ifndef WEIR_TRANSFER_REQUEST_H
#define WEIR_TRANSFER_REQUEST_H

#include <weir.h>

#include "host/base/base.h"
#include "host/transfer/outbox.h"

enum request_state {
    REQUEST_FREE,
    REQUEST_QUEUED,   /* a send in an outbox */
    REQUEST_OFFERED,  /* a send that waits for its match */
    REQUEST_POSTED,   /* a receive that waits for its match */
    REQUEST_CLAIMED,  /* stands for a claimed message */
    REQUEST_FILLING,  /* a receive whose eager payload is still arriving */
    REQUEST_MOVING,   /* a transport operation of ours will end it */
    REQUEST_AWAITING, /* a receive that the other side is filling */
    REQUEST_DONE,
};

struct request {
    struct letter letter; /* its `next` also links the free and the completed */
    uint32_t index;       /* its name on the wire; never zero */
    uint8_t state;        /* an enum request_state */
    uint8_t operation;    /* an enum weir_operation */
    int8_t status;        /* of a posted receive: what to report if it is withdrawn */
    bool owns_buffer : 1;
    bool keyed : 1; /* a posted receive whose cookie carries its key */
    uint32_t flags;
    uint32_t
        hint; /* a posted receive: the matcher's; a claim: its number; a staged send: the receive */
    void *context;
    char *buffer;
    size_t length; /* of the buffer; once matched, the bytes to move */
    union {
        size_t message_length;
        weir_peer source; /* until a receive is matched: the peer or the group that it names */
    };
    uint64_t tag;
    union {
        uint64_t data;
        uint64_t ignore; /* until a receive is matched */
    };
    struct peer *peer; /* NULL while a receive accepts any */
    const struct transport_region *region;
    struct memory_domain *domain; /* that lent the region */
    union {
        size_t offset; /* the bytes that have gone or come */
        struct message *message;
        uint32_t serial; /* of a posted receive, in the trace */
    };
    struct tuple *tuple; /* of a receive that has a slot */
    const char *reason;
};

enum { REQUESTS_PER_CHUNK = 512 };

/* The pool gives out one chunk's requests at a time, so that the others can fall idle. */
struct request_chunk {
    struct request *requests;
    struct request *free; /* but the current chunk's are the pool's */
    uint32_t free_count;
    uint32_t next_available, next_unindexed; /* chunks, from one */
    bool used;                               /* since the last trim */
    bool released;                           /* its pages have gone back to the system */
    bool unindexed;
    uint32_t *slots; /* for contexts.c */
};

struct requests {
    struct request *free;
    uint32_t current;
    uint32_t count; /* indices below this exist */
    struct request *first_done, *last_done;
    struct request_chunk *chunks;
    uint32_t available; /* the first of the other chunks that have a free request, from one */
    /* For contexts.c. */
    uint32_t unindexed, last_found;
    struct hashed *contexts;
};

/* Finds the pool a free request. */
bool requests_grow(struct requests *requests);
/* Gives back the chunks that have lain idle since the last call. */
void requests_trim(struct requests *requests);
void requests_destroy(struct requests *requests);

/* Sets the error text and returns NULL if memory has run out. */
static inline struct request *request_new(struct requests *requests)
{
    if (UNLIKELY(!requests->free) && !requests_grow(requests))
        return NULL;
    struct request *request = requests->free;
    requests->free = (struct request *)request->letter.next;
    /* After a deep queue, the free list leads all over the pool. */
    __builtin_prefetch(requests->free);
    __builtin_prefetch((const void *)((uintptr_t)requests->free + CACHE_LINE));
    return request;
}

/* A free request has no region, no tuple, no buffer of its own and no status. */
static inline void request_free(struct requests *requests, struct request *request)
{
    const uint32_t number = request->index / REQUESTS_PER_CHUNK;
    struct request **list = &requests->free;
    ASSERT(!request->region && !request->owns_buffer);
    if (UNLIKELY(number != requests->current)) {
        struct request_chunk *chunk = &requests->chunks[number];
        list = &chunk->free;
        if (!chunk->free_count++) {
            chunk->next_available = requests->available;
            requests->available = number + 1;
        }
    }
    request->state = REQUEST_FREE;
    request->letter.next = (struct letter *)*list;
    *list = request;
}

static inline struct request *request_at(const struct requests *requests, uint32_t index)
{
    return &requests->chunks[index / REQUESTS_PER_CHUNK].requests[index % REQUESTS_PER_CHUNK];
}

/* The first request in use after `index`, or NULL. Indices start at one. */
struct request *request_after(const struct requests *requests, uint32_t index);

#define FOR_EACH_REQUEST(request, requests)                                                        \
    for (struct request *request = request_after(requests, 0); request;                            \
         (request) = request_after(requests, (request)->index))

/* For an index that came from outside: NULL unless the request is in this state. */
static inline struct request *request_find(const struct requests *requests, uint64_t index,
                                           enum request_state state)
{
    if (index >= requests->count)
        return NULL;
    struct request *request = request_at(requests, (uint32_t)index);
    return request->state == state ? request : NULL;
}

void request_release_memory(struct request *request);

static inline void request_enqueue(struct requests *requests, struct request *request)
{
    request->state = REQUEST_DONE;
    request->letter.next = NULL;
    if (requests->first_done)
        requests->last_done->letter.next = &request->letter;
    else
        requests->first_done = request;
    requests->last_done = request;
}

static inline void request_succeed(struct requests *requests, struct request *request)
{
    if (UNLIKELY(request->region || request->owns_buffer))
        request_release_memory(request);
    request->status = WEIR_OK;
    if (UNLIKELY(request->flags & (WEIR_QUIET | WEIR_INJECT)))
        request_free(requests, request);
    else
        request_enqueue(requests, request);
}

/* `reason` outlives the endpoint's use; NULL stands for the text of the status. */
void request_fail(struct requests *requests, struct request *request, int status,
                  const char *reason);

/* Ends a receive whose `length` bytes are in place. */
static inline void request_received(struct requests *requests, struct request *request)
{
    if (LIKELY(request->length == request->message_length))
        request_succeed(requests, request);
    else
        request_fail(requests, request, WEIR_ETRUNCATED, NULL);
}

#endif
