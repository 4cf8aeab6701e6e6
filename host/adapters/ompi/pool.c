#include "host/adapters/ompi/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { REQUESTS_PER_CHUNK = 341, KEPT_CHUNKS = 16, CALLS_PER_CLOCK_READ = 16 };

#define SHORTEST_PAUSE SECOND
#define LONGEST_PAUSE (8 * SECOND)

/* A mapping of its own, since free() would keep the pages. */
struct chunk {
    struct request requests[REQUESTS_PER_CHUNK];
    struct chunk *next;
    unsigned idle; /* counted by a sweep, and otherwise zero */
};

static struct {
    struct request *free;
    struct chunk *chunks;
    size_t chunk_count;
    uint64_t next_sweep, pause;
    pthread_mutex_t lock;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void lock_pool(void)
{
    if (UNLIKELY(pml.threaded))
        pthread_mutex_lock(&pool.lock);
}

static inline void unlock_pool(void)
{
    if (UNLIKELY(pml.threaded))
        pthread_mutex_unlock(&pool.lock);
}

static struct chunk *chunk_of(struct request *request)
{
    ASSERT(request->place < REQUESTS_PER_CHUNK);
    return (struct chunk *)(request - request->place);
}

/* Returns whether it has freed a chunk. */
static bool sweep(void)
{
    const size_t before = pool.chunk_count;
    for (struct request *request = pool.free; request; request = request->next_free)
        chunk_of(request)->idle++;
    for (struct chunk *chunk = pool.chunks; chunk; chunk = chunk->next) {
        ASSERT(chunk->idle <= REQUESTS_PER_CHUNK);
        if (chunk->idle == REQUESTS_PER_CHUNK && pool.chunk_count > KEPT_CHUNKS)
            pool.chunk_count--;
        else
            chunk->idle = 0;
    }
    if (pool.chunk_count == before)
        return false;
    for (struct request **link = &pool.free, *request; (request = *link);) {
        if (chunk_of(request)->idle)
            *link = request->next_free;
        else
            link = &request->next_free;
    }
    for (struct chunk **link = &pool.chunks, *chunk; (chunk = *link);) {
        if (chunk->idle) {
            *link = chunk->next;
            munmap(chunk, sizeof *chunk);
        } else {
            link = &chunk->next;
        }
    }
    return true;
}

/* Open MPI calls it now and then, and only while the pool is large. */
static int shrink(void)
{
    static _Thread_local unsigned calls;
    if (++calls % CALLS_PER_CLOCK_READ)
        return 0;
    const uint64_t now = now_ns();
    lock_pool();
    if (pool.chunk_count > KEPT_CHUNKS && now >= pool.next_sweep) {
        /* A few long-lived requests may hold many chunks, and then sweeps are in vain. */
        pool.pause = sweep() ? SHORTEST_PAUSE : smaller(2 * pool.pause, LONGEST_PAUSE);
        pool.next_sweep = now + pool.pause;
        if (pool.chunk_count == KEPT_CHUNKS)
            opal_progress_unregister(shrink);
    }
    unlock_pool();
    return 0;
}

ASIDE static bool grow(void)
{
    struct chunk *chunk = mmap(NULL, sizeof *chunk, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (chunk == MAP_FAILED)
        return false;
    chunk->next = pool.chunks;
    pool.chunks = chunk;
    for (uint16_t i = REQUESTS_PER_CHUNK; i-- > 0;) {
        struct request *request = &chunk->requests[i];
        request_construct(request);
        request->place = i;
        request->next_free = pool.free;
        pool.free = request;
    }
    pool.pause = SHORTEST_PAUSE;
    pool.next_sweep = now_ns() + pool.pause;
    if (pool.chunk_count++ == KEPT_CHUNKS)
        opal_progress_register_lp(shrink);
    return true;
}

struct request *pool_take(void)
{
    lock_pool();
    struct request *request = LIKELY(pool.free) || grow() ? pool.free : NULL;
    if (LIKELY(request))
        pool.free = request->next_free;
    unlock_pool();
    return request;
}

void pool_give(struct request *request)
{
    ASSERT(!request->references && !request->held && !request->call);
    lock_pool();
    request->next_free = pool.free;
    pool.free = request;
    unlock_pool();
}

/* MPI_Finalize has destroyed the communicators, so the references to them are not given back. */
void pool_destroy(void)
{
    if (pool.chunk_count > KEPT_CHUNKS)
        opal_progress_unregister(shrink);
    for (struct chunk *chunk; (chunk = pool.chunks); munmap(chunk, sizeof *chunk)) {
        pool.chunks = chunk->next;
        for (size_t i = 0; i < REQUESTS_PER_CHUNK; i++) {
            free(chunk->requests[i].call);
            if (!chunk->requests[i].buffered)
                cursor_close(chunk->requests[i].held);
        }
    }
    pool.free = NULL;
    pool.chunk_count = 0;
}
