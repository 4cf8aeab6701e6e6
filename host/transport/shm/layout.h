/*
 * What processes share. Each endpoint has one System V segment: a header, its keys, a channel for
 * each peer that sends to it, the wide rings, and the memory that it exports. A process maps only
 * the parts that it uses, and pages are resident only once they are touched. The layout is the same
 * on x86-64 and arm64, and fields are grouped by who writes them.
 */
#ifndef WEIR_SHM_LAYOUT_H
#define WEIR_SHM_LAYOUT_H

#include <stdatomic.h>

#include "host/base/base.h"
#include "host/transport/shm/shm.h"

enum {
    SHM_MAGIC = 0x52494557,
    SHM_VERSION = 2,
    SHM_CHANNELS = 1024,
    SHM_CHANNELS_PER_GROUP = 32, /* that their receiver maps together */
    SHM_KEY_BITS = 14,
    SHM_KEYS = 1 << SHM_KEY_BITS,
    SHM_CELLS = 128,
    SHM_CELL_INLINE = 32,
    SHM_DATA_BYTES = 39 * 1024,
    SHM_WIDE_RINGS = 64,
    SHM_WIDE_BYTES = 512 * 1024,
    SHM_DESCRIPTORS = 32,
    /* The kernel maps up to this much around a fault; peers should not map each other's rings. */
    SHM_STRIDE = 64 * 1024,
};

/* Whatever is kept in 32 bits starts just short of wrapping, so that every test sees it wrap. */
#define SHM_FIRST_CELL (UINT32_MAX - 2 * SHM_CELLS + 1)
#define SHM_FIRST_BYTE (UINT32_MAX - 65536 + 1)
#define SHM_FIRST_OPERATION ((UINT64_C(1) << 32) - SHM_DESCRIPTORS)
#define SHM_FIRST_KEY (UINT32_MAX - 4 * SHM_KEYS + 1)

enum cell_kind {
    CELL_MESSAGE,
    CELL_FRAME,             /* of the emulation */
    CELL_MESSAGE_AFTER_END, /* the first since its sender saw an operation end */
};
enum { CELL_KIND_SHIFT = 14, CELL_WIDE = 1 << 13 };

struct shm_cell {
    /* One more than the cell's number. Its release pairs with the acquire in ring_cell(). */
    _Atomic uint32_t sequence;
    uint16_t length;
    uint16_t place; /* the kind and CELL_WIDE, above the payload's offset in cache lines */
    struct transport_header header;
    uint8_t payload[SHM_CELL_INLINE];
};

enum operation_phase {
    PHASE_DIRECT = 1, /* either side claims chunks and copies them */
    PHASE_EMULATED,   /* the initiator has the emulation carry it through the rings */
    PHASE_ATOMIC,     /* the target executes it */
    PHASE_GIVEN_UP,   /* with TRANSPORT_TRY, in the place of PHASE_EMULATED */
    PHASE_DONE,
    PHASE_FAILED,
    PHASE_MASK = 7,
    STATE_IMMEDIATE = 8,
    STATE_NUMBER_SHIFT = 4,
};

/* Above the count in `unfinished`: why some chunk was not copied. */
#define CHUNK_REFUSED (UINT32_C(1) << 30)
#define CHUNK_FAILED (UINT32_C(1) << 31)

struct shm_descriptor {
    /* The operation's number, above its phase. Every store releases, every load acquires. */
    _Atomic uint64_t state;
    /* number:32, first:16, end:16 of the unclaimed chunks. A claim keeps the descriptor alive. */
    _Atomic uint64_t claim;
    _Atomic uint32_t unfinished;
    uint32_t kind;
    uint32_t immediate;
    uint32_t cells_before;
    uint32_t key;
    uint16_t flags; /* enum transport_flags */
    bool is_strided;
    uint64_t local, remote, length;
    union {
        uint8_t bytes[TRANSPORT_MAX_INLINE];
        struct {
            uint64_t operand, compare, result;
        };
        struct {
            uint64_t layout, offset; /* the initiator's, if it is strided */
        };
    };
};

/* The loan of a wide ring. The sender asks and returns; the receiver makes the other steps. */
enum loan { LOAN_NONE, LOAN_ASKED, LOAN_GRANTED, LOAN_RETURNED };

enum side { SENDER, RECEIVER };

enum copier { COPIER_NONE, COPIER_IN_BACKGROUND, COPIER_WAITING };

struct shm_channel {
    /* Written rarely. */
    _Atomic uint32_t open;     /* releases `segment` and `liveness` to accept_channel() */
    int32_t segment, liveness; /* the sender's */
    _Atomic int32_t left[2];   /* by side: the status that the other should report */
    _Atomic uint32_t done;     /* the sender will not touch the channel again */
    _Atomic uint32_t cold;     /* the receiver is not polling it: ring the doorbell */
    _Atomic uint32_t blocked;  /* the sender has more than fits: wake it when there is room */
    _Atomic uint32_t refused;  /* a bit for each side whose cross-memory attach fails */
    _Atomic uint32_t wide;     /* its wide ring, from one */
    _Atomic uint32_t loan;     /* an enum loan, which releases `wide` and the ring */
    _Atomic uint32_t distant;  /* the sender uses streaming stores; orders nothing */

    /* By the receiver. Both release to the sender, which then reuses what they have passed. */
    _Alignas(CACHE_LINE) _Atomic uint32_t credit; /* `cells_read`, a while ago */
    _Atomic uint64_t delivered;                   /* no immediate up to this number is owed */
    /* By the receiver for each message, so the sender reads it seldom. */
    _Alignas(CACHE_LINE) _Atomic uint32_t cells_read;

    /* By side. Set before reading `left` or a key, which are set before reading this: seq_cst. */
    struct {
        _Alignas(CACHE_LINE) _Atomic uint32_t now; /* an enum copier */
    } copying[2];

    /* As `cells_read`, for the sender to time. Prefetchers would fetch it along with a neighbour.
     */
    _Alignas(512) uint8_t gap[256];
    _Atomic uint32_t beacon;

    _Alignas(512) struct shm_cell cells[SHM_CELLS];
    struct shm_descriptor descriptors[SHM_DESCRIPTORS];
    uint8_t data[SHM_DATA_BYTES];
};

struct shm_key {
    _Atomic uint32_t key;   /* releases the fields below; zero while retired */
    _Atomic uint32_t users; /* raised before reading `key`, which is cleared before reading this */
    uint64_t access;        /* the rights, in the low bits of the address of its layout, if any */
    uint64_t address, length;
};

struct shm_segment {
    uint32_t magic, version; /* these two never move */
    uint64_t identity;
    uint64_t wake_socket; /* the number in its name */
    uint64_t exported_bytes;
    int32_t id, liveness; /* of this segment, and of its owner's liveness segment */
    uint32_t single_copy;
    _Atomic uint32_t closed;
    /* The owner and its connected peers. Raised before reading `closed`; the last frees the pages.
     */
    _Atomic uint32_t users;
    _Atomic uint32_t channels_used;   /* none at or above this has been claimed */
    _Atomic uint32_t unmapped_groups; /* a bit for each that the owner has failed to map */

    _Atomic uint32_t wants_waking; /* see shm_ask_to_be_woken(); orders nothing */

    /* Bit n asks for a look at the channels n, n + 64, and so on. */
    _Alignas(CACHE_LINE) _Atomic uint64_t doorbell;
    /* The identity of each channel's sender. The receiver releases it when the channel is clean. */
    _Alignas(CACHE_LINE) _Atomic uint64_t claims[SHM_CHANNELS];
};

enum {
    SHM_HEADER_BYTES = SHM_STRIDE,
    SHM_KEYS_OFFSET = SHM_HEADER_BYTES,
    SHM_CHANNELS_OFFSET = SHM_KEYS_OFFSET + SHM_KEYS * sizeof(struct shm_key),
    SHM_ROOM_OFFSET = SHM_CHANNELS_OFFSET + SHM_CHANNELS * SHM_STRIDE,
    SHM_WIDE_OFFSET = SHM_ROOM_OFFSET + SHM_ROOM_BYTES,
    SHM_EXPORTED_OFFSET = SHM_WIDE_OFFSET + SHM_WIDE_RINGS * SHM_WIDE_BYTES,
};

_Static_assert(sizeof(struct shm_cell) == CACHE_LINE, "a small message is one cache line");
_Static_assert(sizeof(struct shm_descriptor) == 2 * CACHE_LINE, "descriptor layout");
_Static_assert(offsetof(struct shm_descriptor, bytes) == CACHE_LINE, "descriptor layout");
_Static_assert(sizeof(struct shm_channel) == 52 * 1024, "two channels fit a peer's 128 KiB");
_Static_assert(SHM_WIDE_BYTES / CACHE_LINE <= CELL_WIDE, "a cell can name every line of a ring");
_Static_assert(SHM_CHANNELS / SHM_CHANNELS_PER_GROUP <= 32, "a group has a bit");
_Static_assert(sizeof(struct shm_key) == 32, "key layout");
_Static_assert(sizeof(struct shm_segment) <= SHM_KEYS_OFFSET, "segment layout");

static inline struct shm_key *segment_key(struct shm_segment *segment, uint32_t key)
{
    return (struct shm_key *)((char *)segment + SHM_KEYS_OFFSET) + key % SHM_KEYS;
}

static inline size_t channel_offset(uint32_t index)
{
    return SHM_CHANNELS_OFFSET + (size_t)index * SHM_STRIDE;
}

static inline size_t wide_ring_offset(uint32_t ring)
{
    return SHM_WIDE_OFFSET + (size_t)ring * SHM_WIDE_BYTES;
}

#endif
