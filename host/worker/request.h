/* Operations under way, and the queue of those that have ended. */
#ifndef WEIR_WORKER_REQUEST_H
#define WEIR_WORKER_REQUEST_H

#include <weir.h>

#include "host/buffer/checked.h"
#include "host/worker/outbox.h"

enum request_state {
    REQUEST_FREE,
    REQUEST_QUEUED,      /* in an outbox: a send, or a receive whose FIN has yet to leave */
    REQUEST_UNMATCHED,   /* a send whose RTS has left */
    REQUEST_STREAMING,   /* a send whose payload is going through the pipeline */
    REQUEST_STANDING_BY, /* a send that ends with the one that has a copy of its buffer */
    REQUEST_POSTED,      /* a receive that waits for its match */
    REQUEST_CLAIMED,     /* stands for a claimed message */
    REQUEST_FILLING,     /* a receive whose eager payload is still arriving */
    REQUEST_FETCHING,    /* a receive that has matched an RTS, and that the other side is filling */
    REQUEST_MOVING,      /* a transport operation of ours has its buffer */
    REQUEST_UNPACKING,   /* a receive that lacks only its callbacks */
    REQUEST_DONE,
};

enum request_marks {
    REQUEST_KEYED = 1,       /* a posted receive whose cookie carries its key */
    REQUEST_HAS_SLOT = 2,    /* a posted receive that has a `publication` */
    REQUEST_CONTINUES = 4,   /* its context is a struct continuation */
    REQUEST_DETACHED = 8,    /* a send from Weir's own copy */
    REQUEST_RENDEZVOUS = 16, /* a send whose RTS has left, or a receive whose CTS has */
    REQUEST_LAST = 32,       /* a send that has had its last CTS */
    REQUEST_RACING = 64,     /* see host/protocol/race.c */
};

/*
 * A flag of Weir's own sends and receives, beside WEIR_UNTAGGED: a third stream, for collectives.
 * The context of such a request is a struct continuation.
 */
#define REQUEST_FOR_TEAM 0x8000u

struct request {
    union {
        struct outgoing outgoing;
        struct {
            struct request *next; /* among the free or the completed */
            const char *reason;
        };
    };
    uint32_t index;    /* its name on the wire; never zero */
    uint8_t state;     /* an enum request_state */
    uint8_t operation; /* an enum weir_operation */
    int8_t status;     /* of a posted receive: what to report if it is withdrawn */
    uint8_t marks;     /* enum request_marks */
    uint32_t flags;
    union {
        uint32_t hint;   /* of a posted receive, for its matching */
        uint32_t serial; /* of a claim, or of a rendezvous, which tells it from earlier ones */
    };
    void *context;
    struct buffer buffer;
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
        uint32_t trace_serial; /* of a posted receive */
    };
    union {
        struct published *publication;
        uint32_t other; /* in a rendezvous: the other side's request */
    };
};

/*
 * Work that starts when a request ends, in place of a completion. The task runs outside every
 * handler, so it may start other requests. It frees this one.
 */
struct continuation {
    struct task task;
    struct request *request;
};

static inline void request_continue_with(struct request *request, struct continuation *continuation)
{
    continuation->request = request;
    request->context = continuation;
    request->marks |= REQUEST_CONTINUES;
}

static inline void request_describe(struct request *request, enum weir_operation operation,
                                    struct peer *peer, const void *buffer, size_t length,
                                    uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    request->operation = (uint8_t)operation;
    request->flags = flags;
    request->context = context;
    request->buffer.base = (char *)buffer;
    request->length = length;
    request->tag = tag;
    request->data = data;
    request->peer = peer;
}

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
    struct task **tasks; /* where continuations go */
    uint32_t available;  /* the first of the other chunks that have a free request, from one */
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
    requests->free = request->next;
    /* After a deep queue, the free list leads all over the pool. */
    __builtin_prefetch(requests->free);
    __builtin_prefetch((const void *)((uintptr_t)requests->free + CACHE_LINE));
    return request;
}

/* A free request has no region, no shape, no marks and no status. */
static inline void request_free(struct requests *requests, struct request *request)
{
    const uint32_t number = request->index / REQUESTS_PER_CHUNK;
    struct request **list = &requests->free;
    ASSERT(!request->region && !request->buffer.shape && !request->marks && !request->status);
    if (UNLIKELY(number != requests->current)) {
        struct request_chunk *chunk = &requests->chunks[number];
        list = &chunk->free;
        if (!chunk->free_count++) {
            chunk->next_available = requests->available;
            requests->available = number + 1;
        }
    }
    request->state = REQUEST_FREE;
    request->next = *list;
    *list = request;
}

static inline struct request *request_at(const struct requests *requests, uint32_t index)
{
    return &requests->chunks[index / REQUESTS_PER_CHUNK].requests[index % REQUESTS_PER_CHUNK];
}

/* The first request in use after `index`, or NULL. Indices start at one. */
struct request *request_after(const struct requests *requests, uint32_t index);

#define FOR_EACH_REQUEST(request, requests)                                                        \
    for (struct request * (request) = request_after(requests, 0); request;                         \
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

void request_release_region(struct request *request);
/* For a request that never started. */
void request_abandon(struct requests *requests, struct request *request);

static inline void request_enqueue(struct requests *requests, struct request *request)
{
    request->state = REQUEST_DONE;
    request->next = NULL;
    *(requests->first_done ? &requests->last_done->next : &requests->first_done) = request;
    requests->last_done = request;
}

/* Its status is set. */
void request_end(struct requests *requests, struct request *request);

static inline void request_succeed(struct requests *requests, struct request *request)
{
    request->status = WEIR_OK;
    if (UNLIKELY(request->region || request->marks ||
                 request->flags & (WEIR_QUIET | WEIR_INJECT | WEIR_DESCRIBED)))
        request_end(requests, request);
    else
        request_enqueue(requests, request);
}

/* `reason` outlives the endpoint's use; NULL stands for the text of the status. */
void request_fail(struct requests *requests, struct request *request, int status,
                  const char *reason);

/* Ends a receive whose `length` bytes are in place. */
static inline void request_received(struct requests *requests, struct request *request)
{
    buffer_note_written(&request->buffer, request->length);
    if (LIKELY(request->length == request->message_length))
        request_succeed(requests, request);
    else
        request_fail(requests, request, WEIR_ETRUNCATED, NULL);
}

#endif
