/* The layer's requests, their memory, and the handles by which the program knows them. */
#ifndef WEIR_LAYER_POOL_H
#define WEIR_LAYER_POOL_H

#include "host/adapters/layer/comm.h"

enum request_state {
    REQUEST_FREE,
    REQUEST_PENDING,
    REQUEST_ABANDONED, /* pending, and freed when it ends */
    REQUEST_DONE,
    REQUEST_INACTIVE,
    REQUEST_MESSAGE, /* no request, but what a matched probe has claimed */
};

struct request {
    _Alignas(CACHE_LINE) uint8_t state;
    bool cancelled;
    bool is_receive;
    uint32_t index;
    int code, source, tag; /* while it is pending, `source` is the rank that its call names */
    uint32_t parts;        /* other requests that it waits for, or the pieces of an access */
    union {
        size_t length;
        weir_message message;
    };
    struct comm *comm;
    struct sequel *sequel;
    struct persistent *persistent;
    union {
        struct request *whole; /* of an abandoned request that is a part */
        struct request *next_free;
    };
};

/* The first two are complete for ever, and stand for any send or receive that ends at once. */
enum { SENT_AT_ONCE, FROM_NOBODY, FIRST_REQUEST };

/* So many stay for good. The memory of any more goes back when they are free. */
enum { LASTING_REQUESTS = 1 << 15, MOST_REQUESTS = 1 << 27 };

struct pool {
    struct request *first_free;
    struct request lasting[LASTING_REQUESTS];
};

extern __attribute__((visibility("hidden"))) struct pool pool;

struct request *pool_take_slowly(void);
void pool_give_slowly(struct request *request);
struct request *pool_find_slowly(uint32_t index);

static inline struct request *pool_take(void)
{
    struct request *request = pool.first_free;
    if (UNLIKELY(!request))
        return pool_take_slowly();
    pool.first_free = request->next_free;
    return request;
}

static inline void pool_give(struct request *request)
{
    request->state = REQUEST_FREE;
    if (UNLIKELY(request->index >= LASTING_REQUESTS)) {
        pool_give_slowly(request);
        return;
    }
    request->next_free = pool.first_free;
    pool.first_free = request;
}

/*
 * A request's integer is its index above FIRST_INTEGER, where no library has one of its own. In
 * MPICH that is its handle too. Elsewhere a handle is an address, and the layer's are beyond any.
 */
#define FIRST_INTEGER UINT32_C(0x10000000)
#define FIRST_HANDLE ((mpi_handle)OF_THIS_ABI(FIRST_INTEGER, UINT64_C(1) << 55, UINT64_C(1) << 55))

/*
 * Open MPI's Fortran bindings read the integer of a persistent request from behind its handle. So
 * that handle is the odd address of a row of copies, which serves wherever a build keeps the field.
 * Those of collectives also write pointers further on, for which the row leaves room.
 */
struct __attribute__((packed, aligned(2))) integer_copies {
    char odd;
    uint32_t integers[OF_THIS_ABI(1, 128, 1)];
};

static inline bool handle_has_copies(mpi_handle handle)
{
    return OF_THIS_ABI(false, true, false) && handle & 1;
}

/* NULL if the handle is the library's. */
static inline struct request *request_of(mpi_handle handle)
{
    mpi_handle index = handle - FIRST_HANDLE;
    if (LIKELY(index < LASTING_REQUESTS))
        return &pool.lasting[index];
    if (index >= MOST_REQUESTS && !handle_has_copies(handle))
        return NULL;
    if (index >= MOST_REQUESTS)
        index =
            ((const struct integer_copies *)(uintptr_t)(handle - 1))->integers[0] - FIRST_INTEGER;
    return pool_find_slowly((uint32_t)index);
}

#endif
