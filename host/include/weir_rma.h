/*
 * Weir: one-sided access to the memory of peers. docs/api.md is the manual, and the conventions
 * are those of weir.h.
 *
 * A region is opened alone, and each access to it has a completion. A window is shared by a group,
 * and its accesses complete together, at a flush or a fence. In both, the target need make no call,
 * and an access that is out of bounds or has a wrong key touches nothing and harms no other.
 */
#ifndef WEIR_RMA_H
#define WEIR_RMA_H

#include <weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Atomics. A processor executes them all, never a card. */

enum weir_type {
    WEIR_INT8 = 1,
    WEIR_UINT8 = 2,
    WEIR_INT16 = 3,
    WEIR_UINT16 = 4,
    WEIR_INT32 = 5,
    WEIR_UINT32 = 6,
    WEIR_INT64 = 7,
    WEIR_UINT64 = 8,
    WEIR_FLOAT = 9,
    WEIR_DOUBLE = 10,
    WEIR_FLOAT_COMPLEX = 11,
    WEIR_DOUBLE_COMPLEX = 12,
    WEIR_LONG_DOUBLE = 13, /* this and the next: only between hosts of one architecture */
    WEIR_LONG_DOUBLE_COMPLEX = 14,
};

enum weir_atomic_operation {
    WEIR_MIN = 1,
    WEIR_MAX = 2,
    WEIR_SUM = 3,
    WEIR_PRODUCT = 4,
    WEIR_LOGICAL_OR = 5,
    WEIR_LOGICAL_AND = 6,
    WEIR_LOGICAL_XOR = 7,
    WEIR_BIT_OR = 8,
    WEIR_BIT_AND = 9,
    WEIR_BIT_XOR = 10,
    WEIR_FETCH = 11, /* takes no operand, and changes nothing */
    WEIR_REPLACE = 12,
    /* These store the operand if `compare` is equal to, ..., greater than the target's value. */
    WEIR_SWAP_IF_EQUAL = 13,
    WEIR_SWAP_IF_UNEQUAL = 14,
    WEIR_SWAP_IF_AT_MOST = 15,
    WEIR_SWAP_IF_LESS = 16,
    WEIR_SWAP_IF_AT_LEAST = 17,
    WEIR_SWAP_IF_GREATER = 18,
    WEIR_SWAP_MASKED = 19, /* stores the bits of the operand that are set in `compare` */
};

#define WEIR_ATOMIC_SIZE 4096 /* the most bytes of the target that one call may cover */

/* The operands are copied before the call returns. Nothing need be aligned. */
struct weir_atomic_request {
    size_t size;
    uint32_t operation; /* an enum weir_atomic_operation */
    uint32_t type;      /* an enum weir_type */
    size_t count;       /* of elements, in each of the three vectors */
    const void *operand;
    const void *compare;
    void *result; /* takes the values from before the operation; may be NULL */
};

/* The size of an element, or zero if the operation is not defined on the type. */
WEIR_API size_t weir_atomic_element(uint32_t operation, uint32_t type);

/* Regions. */

typedef struct weir_region weir_region;

/* Flags of weir_region_open(). An atomic needs the first to fetch, and the second to change. */
#define WEIR_READABLE 0x01u
#define WEIR_WRITABLE 0x02u
#define WEIR_BY_ADDRESS 0x04u /* peers give an address of this process, and not an offset */

/* A flag of accesses: start only when all earlier ones to this peer's regions have completed. */
#define WEIR_ORDERED 0x40u

/* Further values of a completion's `operation`. */
enum weir_access { WEIR_WRITE = 4, WEIR_READ = 5, WEIR_ATOMIC = 6 };

/* Pins nothing. The memory must stay mapped while it is open. Keys are never zero or reused. */
WEIR_API int weir_region_open(weir_endpoint *endpoint, void *base, size_t length, uint32_t flags,
                              weir_region **region, uint64_t *key);

/* Retires the key. On return no peer touches the memory. weir_close() closes every region. */
WEIR_API int weir_region_close(weir_region *region);

/*
 * Each completes through weir_poll() once it has taken effect at the target, or as WEIR_EACCESS.
 * Atomics, and writes and reads of at most WEIR_ATOMIC_SIZE bytes, take effect at one peer in the
 * order of the calls. Flags: WEIR_QUIET, WEIR_ORDERED, and for a write WEIR_INJECT (at most
 * WEIR_INJECT_SIZE bytes), which here only frees the buffer at once: it still completes.
 */
WEIR_API int weir_write(weir_endpoint *endpoint, weir_peer peer, uint64_t key, uint64_t offset,
                        const void *buffer, size_t length, uint32_t flags, void *context);
WEIR_API int weir_read(weir_endpoint *endpoint, weir_peer peer, uint64_t key, uint64_t offset,
                       void *buffer, size_t length, uint32_t flags, void *context);
WEIR_API int weir_atomic(weir_endpoint *endpoint, weir_peer peer, uint64_t key, uint64_t offset,
                         const struct weir_atomic_request *atomic, uint32_t flags, void *context);

/* Windows. One thread at a time may flush, fence or free a given window. */

typedef struct weir_window weir_window;

#define WEIR_DESCRIPTOR_SIZE 128
#define WEIR_ALL_RANKS UINT32_MAX

/* Flags of a fence. All ranks must agree on the first two. */
#define WEIR_NOPRECEDE 0x01u /* no rank has made an access since the last fence */
#define WEIR_NOSUCCEED 0x02u /* no rank will make one before the next */
#define WEIR_RAISE 0x04u     /* makes the fence give WEIR_FENCE_RAISED on every rank */

/* What a fence returns on success. */
#define WEIR_FENCE_DONE 1
#define WEIR_FENCE_RAISED 2

/* Both are local, and take no flags yet. `length` may be zero. Allocated memory starts as zeros. */
WEIR_API int weir_window_create(weir_endpoint *endpoint, void *base, size_t length, uint32_t flags,
                                weir_window **window);
WEIR_API int weir_window_allocate(weir_endpoint *endpoint, size_t length, uint32_t flags,
                                  void **base, weir_window **window);

/* Writes the WEIR_DESCRIPTOR_SIZE bytes that the others need. They hold the endpoint's address. */
WEIR_API int weir_window_describe(weir_window *window, void *descriptor);

/*
 * Takes the descriptors of all `ranks`, end to end and in the same order on every rank, one's own
 * among them. It is local, and waits for nobody. Accesses may start at once, or after a fence.
 */
WEIR_API int weir_window_join(weir_window *window, const void *descriptors, uint32_t ranks);

/*
 * Local: it completes this rank's own accesses, and retires the key. End the last epoch first.
 * The window is gone even after an error. weir_close() frees every window.
 */
WEIR_API int weir_window_free(weir_window *window);

/*
 * These return at once; the buffer is Weir's until the next flush or fence has ended. `offset` is
 * in bytes. An access out of bounds fails here, as WEIR_EACCESS; other errors may come later.
 */
WEIR_API int weir_put(weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
                      size_t length);
WEIR_API int weir_get(weir_window *window, uint32_t rank, uint64_t offset, void *buffer,
                      size_t length);
WEIR_API int weir_accumulate(weir_window *window, uint32_t rank, uint64_t offset,
                             const struct weir_atomic_request *atomic);

/* Waits until this rank's accesses to `rank`, or to WEIR_ALL_RANKS, have taken effect. */
WEIR_API int weir_flush(weir_window *window, uint32_t rank);

/*
 * Ends an epoch on every rank, and starts the next. When it has ended, this rank's buffers are its
 * own again, and the epoch's accesses to it have taken effect. No later access touches a rank
 * before then. Messages move while it waits, and their completions are kept for weir_poll().
 * With WEIR_NOPRECEDE it may return before the others have called, and cannot take WEIR_RAISE.
 */
WEIR_API int weir_fence(weir_window *window, uint32_t flags);

/*
 * The same in two halves, with no access between them. weir_fence_test() makes progress, and
 * returns zero if the fence goes on; any other result ends it, as weir_fence_end() does.
 */
WEIR_API int weir_fence_begin(weir_window *window, uint32_t flags);
WEIR_API int weir_fence_test(weir_window *window);
WEIR_API int weir_fence_end(weir_window *window);

/*
 * A team's windows: all of MPI's model, with MPI's rules. They take the calls above from weir_put()
 * on, with these differences:
 *  - an offset counts the target's units, and one out of bounds gives WEIR_ERANGE;
 *  - an access needs an epoch, and a flush needs a lock. A call that does not fit the epochs gives
 *    WEIR_ESYNC and changes nothing. A fence's epoch that has had no access gives way to any other;
 *  - an access may wait: for its target's fence or post, for a lock, or for room on the wire;
 *  - threads may call at once wherever MPI lets them.
 * Completions that arise while a call waits are kept for weir_poll().
 */

enum weir_flavor {
    WEIR_CREATED = 1,   /* over the caller's memory */
    WEIR_ALLOCATED = 2, /* over zeros that Weir allocates, and the ranks of a node map */
    WEIR_SHARED = 3,    /* likewise, but all ranks map all, or else it gives WEIR_EUNREACHABLE */
    WEIR_DYNAMIC = 4,   /* over what is attached. An offset is an address, and the unit is 1 */
};

/* The parts of a shared window lie end to end, unless every rank gives this. */
#define WEIR_NONCONTIGUOUS 0x01u
/* weir_window_close() ends a fence's epoch that has had accesses, and does not refuse it. */
#define WEIR_CLOSE_FENCES 0x02u

struct weir_window_options {
    size_t size;
    uint32_t flavor; /* an enum weir_flavor; the same on all ranks */
    uint32_t flags;  /* WEIR_NONCONTIGUOUS, WEIR_CLOSE_FENCES */
    void *base;      /* of a created window */
    size_t length;   /* of this rank's part, in bytes; may be zero */
    uint64_t unit;   /* the bytes in one step of an offset into this part; zero stands for 1 */
    /*
     * May be NULL. The window's calls run it now and then while they wait, and so does a long row
     * of flushes, unlocks or syncs that never has to. It may call Weir.
     */
    void (*idle)(void *context);
    void *context;
};

/*
 * A blocking collective of the team, which fails on every rank or on none. The window has the
 * team's ranks, and makes no further use of the team. An allocated part is aligned to 64 bytes,
 * and to a page if it is as long as one.
 */
WEIR_API int weir_window_open(weir_team *team, const struct weir_window_options *options,
                              weir_window **window);

/* Waits until every rank has called it. After any result but WEIR_ESYNC the window is gone. */
WEIR_API int weir_window_close(weir_window *window);

struct weir_window_part {
    size_t size;
    void *base; /* where this process can load and store it, or NULL */
    size_t length;
    uint64_t unit;
};

/* Local. For WEIR_ALL_RANKS it gives the first part that is not empty, or else rank 0's. */
WEIR_API int weir_window_query(weir_window *window, uint32_t rank, struct weir_window_part *part);

/*
 * Local, and for dynamic windows (WEIR_EFLAVOR). Any number may be attached, and they may overlap.
 * An unknown `base` gives WEIR_ENOTFOUND. Where the origin cannot see what its target has attached,
 * WEIR_ERANGE comes from the call that completes the access.
 */
WEIR_API int weir_window_attach(weir_window *window, void *base, size_t length);
WEIR_API int weir_window_detach(weir_window *window, const void *base);

/* A flag of a transfer: it also completes through weir_poll(), once its buffers are free. */
#define WEIR_REQUEST 0x80u

/*
 * Any access, of any length. The three sides have the same `length` bytes, each by its own layout
 * from its own start; a NULL layout is contiguous. Layouts may be freed once the call returns.
 *
 *   kind          operation            origin   compare  result
 *   WEIR_WRITE    ignored              source   ignored  ignored
 *   WEIR_READ     ignored              ignored  ignored  destination
 *   WEIR_ATOMIC   WEIR_FETCH           ignored  ignored  the values
 *                 WEIR_SWAP_...        operand  needed   the old values, or none
 *                 any other            operand  ignored  the old values, or none
 *
 * There is no result if `result` and `result_layout` are both NULL. With a layout, a start may be
 * NULL, as MPI_BOTTOM is.
 *
 * Atomics are atomic by element against all others on the window, and those of one origin take
 * effect in order. They also take the pairs of weir_coll.h, with its two operations, WEIR_FETCH and
 * WEIR_REPLACE. Here a pair counts as MPI counts it: the value and then the index, with no padding,
 * which is for the layouts to skip. So a WEIR_DOUBLE_PAIR is 12 bytes of `length`.
 */
struct weir_transfer {
    size_t size;
    uint16_t kind;       /* an enum weir_access */
    uint8_t operation;   /* an enum weir_atomic_operation or weir_pair_operation */
    uint8_t type;        /* an enum weir_type or weir_pair_type */
    uint32_t flags;      /* WEIR_REQUEST, and with it WEIR_QUIET and WEIR_USER_FLAGS */
    uint32_t rank;       /* of the target */
    uint32_t reserved;   /* zero */
    uint64_t offset;     /* of the target's start, in its units */
    size_t length;       /* may be zero */
    const void *origin;  /* Weir's until the access has completed here, as is `result` */
    const void *compare; /* contiguous */
    void *result;
    weir_layout *target_layout, *origin_layout, *result_layout;
    void *context; /* for the completion, whose `operation` is the kind */
};

/* After an error there is no completion. */
WEIR_API int weir_window_access(weir_window *window, const struct weir_transfer *transfer);

/* Flags of weir_lock(). */
#define WEIR_EXCLUSIVE 0x01u
#define WEIR_NOCHECK 0x02u /* no other rank holds or asks for a lock that conflicts */

/*
 * Starts an epoch of access to `rank`, or with a shared lock to WEIR_ALL_RANKS. Locks are granted
 * in the order of asking. If a rank has died with a lock that conflicts, it gives WEIR_EPEER; for
 * WEIR_ALL_RANKS that may come from the first access to a rank of another node.
 */
WEIR_API int weir_lock(weir_window *window, uint32_t rank, uint32_t flags);

/* Flushes and ends that epoch. After any result but WEIR_ESYNC and WEIR_EINVAL it has ended. */
WEIR_API int weir_unlock(weir_window *window, uint32_t rank);

/* As weir_flush(), but waits only until the buffers are this rank's own again. */
WEIR_API int weir_flush_local(weir_window *window, uint32_t rank);

/* Orders this rank's loads and stores against the accesses of others. It needs no epoch. */
WEIR_API int weir_window_sync(weir_window *window);

/*
 * MPI's post, start, complete, wait and test. `ranks` are the window's, each at most once, and
 * there may be none. The first two never wait, and take no flags yet: MPI's assertions would change
 * nothing. weir_window_test() gives 1 if it has ended the exposure epoch, and otherwise 0.
 */
WEIR_API int weir_window_post(weir_window *window, const uint32_t *ranks, uint32_t count,
                              uint32_t flags);
WEIR_API int weir_window_start(weir_window *window, const uint32_t *ranks, uint32_t count,
                               uint32_t flags);
WEIR_API int weir_window_complete(weir_window *window);
WEIR_API int weir_window_wait(weir_window *window);
WEIR_API int weir_window_test(weir_window *window);

#ifdef __cplusplus
}
#endif

#endif
