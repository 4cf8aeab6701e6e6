/* What endpoints say to each other about one-sided accesses. It is part of WIRE_VERSION. */
#ifndef WEIR_WIRE_RMA_H
#define WEIR_WIRE_RMA_H

#include <pthread.h>
#include <stdatomic.h>
#include <weir_rma.h>

#include "host/base/base.h"
#include "host/transport/transport.h"

enum { RMA_FIRST_TYPE = 128 };

/* Unless a type says otherwise, `key` names a region of the receiver. */
enum rma_type {
    /* Requests, which the target carries out. `id` names the access, and each gets one reply. */
    RMA_WRITE = RMA_FIRST_TYPE, /* the bytes */
    RMA_READ,                   /* a struct rma_extent */
    RMA_RENDEZVOUS,             /* a struct rma_extent: the target moves as much as it can pin */
    RMA_REPLY,                  /* form: an enum refusal; offset: the bytes moved; those read */

    /* Fences. */
    RMA_PUT,     /* the bytes; there is no reply */
    RMA_COUNT,   /* form: the round; some struct rma_tally */
    RMA_BARRIER, /* form: the round */
    /*
     * No fence ends `epoch` or a later one. form: minus the status; id and offset: the sender's
     * rank and key; a struct rma_cause, up to the end of its text. An answer has no `key` and no
     * `id`.
     */
    RMA_FAILURE,

    /* Firehose. `offset` is the sender's key, and `id` its rank if it knows that. */
    RMA_ASK,
    RMA_TERMS,   /* a struct rma_terms */
    RMA_MOVE,    /* 64-bit bucket numbers: `form` that are given up, and then those wanted */
    RMA_MOVED,   /* a 32-bit key for each that was wanted; zero if it is not pinned */
    RMA_RETIRE,  /* the receiver must stop using the sender's keys; its own rank, in 32 bits */
    RMA_RETIRED, /* it has */

    /* A team's windows. But for the first, `offset` is the sender's key, and `id` its rank. */
    RMA_PIECE,  /* a request: a struct rma_piece, its runs, the operands, and the comparands */
    RMA_LOCK,   /* form: whether it is exclusive */
    RMA_GRANT,  /* form: an enum refusal; the rank that has died with the lock, if any */
    RMA_UNLOCK, /* also withdraws a request */
    RMA_NUDGE,  /* the receiver should see whether it can grant a lock */
    RMA_POST,
    RMA_COMPLETE,

    /* A request, plus its enum weir_atomic_operation. form: the type; operands, then comparands. */
    RMA_ATOMIC = RMA_FIRST_TYPE + 32,
};

enum rma_flags {
    RMA_WINDOW = 1,   /* the key is a window's, and `epoch` is the sender's */
    RMA_LAST = 2,     /* put: the signal that ends the epoch's puts; count: the end of the round */
    RMA_RAISED = 4,   /* some rank gave WEIR_RAISE */
    RMA_WROTE = 8,    /* some rank has sent a signal */
    RMA_READS = 16,   /* rendezvous, atomic, piece: data comes back */
    RMA_AT_ONCE = 32, /* failure: even a fence that is under way */
    RMA_GONE = 64, /* failure: a message found no window; it starts at the receiver's own epoch */
    RMA_DEPARTED =
        128, /* failure: the sender is freeing the window, and sends nothing more to it */
    RMA_SHORT_KEY = RMA_LAST, /* failure: it answers an immediate, so `offset` is a short key */
};

enum refusal {
    ACCEPTED,
    REFUSED_KEY,
    REFUSED_BOUNDS,
    REFUSED_RIGHTS,
    REFUSED_MEMORY,
    REFUSED_TORN,
    REFUSALS,
};

union rma_header {
    struct transport_header raw;
    struct {
        uint8_t type, flags, epoch, form;
        uint32_t id;
        uint64_t key, offset;
    };
};

struct rma_extent {
    uint64_t length;        /* all that is left of the access: the target checks it whole */
    uint64_t lent, address; /* the origin's buffer, so far as it is registered */
    uint32_t key, reserved;
};

/* So many signals are on their way to the rank that lies `distance` past the receiver. */
struct rma_tally {
    uint32_t distance, signals;
};

enum { RMA_CAUSE_SIZE = 448 };

struct rma_cause {
    uint32_t witness;          /* the rank that found out */
    char text[RMA_CAUSE_SIZE]; /* in its words; empty if it has freed the window */
};

struct rma_terms {
    uint32_t key;   /* of the whole window, or zero */
    uint32_t hoses; /* otherwise, the buckets that the receiver may hold; may be zero */
    uint32_t shift; /* a bucket's number is an address shifted by this */
};

enum { MOST_MOVES = UINT8_MAX };

static inline union rma_header rma_answer(const union rma_header *header, enum rma_type type,
                                          uint32_t rank)
{
    return (union rma_header){.type = type,
                              .flags = RMA_WINDOW,
                              .id = rank,
                              .key = header->offset,
                              .offset = header->key};
}

/*
 * A key is a serial number above the region's id. An immediate is a signal: the short form of the
 * key, above the epoch's parity and RMA_RAISED.
 */
enum {
    REGION_ID_BITS = 20,
    SHORT_KEY_BITS = 28,
    SIGNAL_ODD = 1,
    SIGNAL_RAISED = 2,
    SIGNAL_SHIFT = 2
};

static inline uint32_t short_key(uint64_t key)
{
    return key % (UINT32_C(1) << SHORT_KEY_BITS);
}

/* Epochs wrap, and first do so early, where any test meets it. No rank is ever further ahead. */
enum { FIRST_EPOCH = UINT8_MAX - 1, LONGEST_LEAD = 32 };

static inline bool epoch_follows(uint8_t epoch, uint8_t other)
{
    return (int8_t)(epoch - other) > 0;
}

struct rma_descriptor {
    uint8_t address[WEIR_ADDRESS_SIZE];
    uint64_t key, base, length;
    int32_t job_rank; /* the launcher's, or NO_RANK */
    uint8_t reserved[36];
};

/* Beside the kinds of enum weir_access: the target only checks the runs. */
enum { PIECE_CHECK = 1 };

struct rma_piece {
    uint8_t kind, operation, type;
    uint8_t runs;
    uint32_t length; /* of all runs together */
};

/* Blocks of one length. The sums wrap, so a stride may lead down. */
struct rma_run {
    uint64_t offset, stride;
    uint32_t length, count;
};

enum { NO_SEGMENT = -1 };

/* A place in a System V segment, which starts with a struct rma_arena_header. */
struct rma_location {
    uint64_t cookie, offset;
    int32_t segment, reserved;
};

struct rma_arena_header {
    uint64_t cookie;      /* random: the segment's number may mean another elsewhere */
    _Atomic bool retired; /* no window will use it again; orders nothing */
};

/* What each rank of a team tells the others when they open a window. */
struct rma_part {
    uint64_t key, base, length, unit;
    struct rma_location location; /* of an allocated part's data, and then its control block */
    int32_t job_rank;
    int16_t status;
    uint8_t flavor, flags;
};

/* A claim on a lock. While it waits, the time of its asking lies above these bits. */
enum { CLAIM_SHARED = 1, CLAIM_EXCLUSIVE = 2, CLAIM_WAITING = 4, CLAIM_TIME_SHIFT = 3 };

struct rma_slot {
    _Alignas(CACHE_LINE) _Atomic uint64_t claim; /* from before it takes the lock until after */
    _Atomic uint32_t visitor; /* its liveness number plus one, while it touches the part */
};

/* The state that the ranks of a node share about one part. Atomics are seq_cst, unless noted. */
struct rma_control {
    _Alignas(CACHE_LINE) _Atomic uint32_t holders; /* a count of readers, or the top bit */
    _Atomic uint32_t waiters;
    _Atomic uint32_t proxies; /* the waiters for whom the owner acts */

    _Alignas(CACHE_LINE) pthread_mutex_t mutex; /* of atomics */
    bool torn;                                  /* its holder has died */

    _Alignas(CACHE_LINE) _Atomic uint8_t epoch; /* the owner's; releases the last one's puts */

    _Alignas(CACHE_LINE) uint32_t ranks;
    _Atomic bool serialized; /* every atomic takes the mutex */
    _Atomic bool closed;
    /* A dynamic window's struct rma_attachment, in the owner's memory, under a sequence lock. */
    _Atomic uint64_t table_version, table, table_count;

    struct rma_slot slots[]; /* by rank */
};

struct rma_attachment {
    uint64_t base, end;
    uint64_t farthest; /* of its own end, and those of all that begin earlier */
};

_Static_assert(sizeof(struct rma_part) == 64 && sizeof(struct rma_run) == 24, "layout");
_Static_assert(sizeof(union rma_header) == 24 && offsetof(union rma_header, key) == 8, "layout");
_Static_assert(sizeof(struct rma_extent) == 32 && sizeof(struct rma_terms) == 12, "layout");
_Static_assert(sizeof(struct rma_descriptor) == WEIR_DESCRIPTOR_SIZE, "layout");
_Static_assert(2 * WEIR_ATOMIC_SIZE <= TRANSPORT_MAX_PAYLOAD, "an atomic is one message");

#endif
