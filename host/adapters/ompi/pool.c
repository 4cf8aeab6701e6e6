#include "host/adapters/ompi/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

enum { REQUESTS_PER_CHUNK = 341, KEPT_CHUNKS = 16, CALLS_PER_CLOCK_READ = 16 };
enum { MOST_CACHED = 256, MOVED_AT_ONCE = 64 };

#define SHORTEST_PAUSE SECOND
#define LONGEST_PAUSE (8 * SECOND)

/* A mapping of its own, since free() would keep the pages. */
struct chunk {
    struct request requests[REQUESTS_PER_CHUNK];
    struct chunk *next;
    unsigned idle; /* counted by a sweep, and otherwise zero */
};

struct cache {
    struct request *free;
    unsigned room; /* zero too while it is not on the pool's list */
    LIST_ENTRY(cache) link;
};

static struct {
    struct request *free;
    struct chunk *chunks;
    size_t chunk_count;
    uint64_t next_sweep, pause;
    pthread_mutex_t lock;
    LIST_HEAD(, cache) caches;
    pthread_key_t key; /* empties the cache of a thread that ends */
    bool has_key;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static THREAD_LOCAL struct cache cache;

static inline void push(struct request **list, struct request *request)
{
    request->next_free = *list;
    *list = request;
}

static inline struct request *pop(struct request **list)
{
    struct request *request = *list;
    *list = request->next_free;
    return request;
}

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
        OBJ_CONSTRUCT(&request->base, ompi_request_t);
        request->base.req_type = OMPI_REQUEST_PML;
        request->place = i;
        push(&pool.free, request);
    }
    pool.pause = SHORTEST_PAUSE;
    pool.next_sweep = now_ns() + pool.pause;
    if (pool.chunk_count++ == KEPT_CHUNKS)
        opal_progress_register_lp(shrink);
    return true;
}

/* With the lock. */
static void empty_cache(struct cache *which)
{
    if (which->free || which->room)
        LIST_REMOVE(which, link);
    while (which->free)
        push(&pool.free, pop(&which->free));
    which->room = 0;
}

/* The thread may outlive MPI_Finalize, and pml.threaded with it. */
static void close_cache(void *own)
{
    pthread_mutex_lock(&pool.lock);
    empty_cache(own);
    pthread_mutex_unlock(&pool.lock);
}

/* With the lock. If this fails, the thread does without. */
static void open_cache(void)
{
    if (cache.free || cache.room)
        return;
    pool.has_key = pool.has_key || pthread_key_create(&pool.key, close_cache) == 0;
    if (pool.has_key && pthread_setspecific(pool.key, &cache) == 0) {
        cache.room = MOST_CACHED;
        LIST_INSERT_HEAD(&pool.caches, &cache, link);
    }
}

ASIDE static struct request *take_and_fill_cache(void)
{
    lock_pool();
    open_cache();
    struct request *request = pool.free || grow() ? pop(&pool.free) : NULL;
    for (unsigned i = 0; i < MOVED_AT_ONCE && pool.free && cache.room; i++, cache.room--)
        push(&cache.free, pop(&pool.free));
    unlock_pool();
    return request;
}

ASIDE static void give_and_drain_cache(struct request *request)
{
    lock_pool();
    open_cache();
    push(&pool.free, request);
    for (unsigned i = 0; i < MOVED_AT_ONCE && cache.free; i++, cache.room++)
        push(&pool.free, pop(&cache.free));
    unlock_pool();
}

struct request *pool_take(void)
{
    if (LIKELY(!pml.threaded))
        return LIKELY(pool.free) || grow() ? pop(&pool.free) : NULL;
    if (UNLIKELY(!cache.free))
        return take_and_fill_cache();
    cache.room++;
    return pop(&cache.free);
}

void pool_give(struct request *request)
{
    ASSERT(!request->references && !request->held && !request->call);
    if (LIKELY(!pml.threaded)) {
        push(&pool.free, request);
    } else if (LIKELY(cache.room)) {
        cache.room--;
        push(&cache.free, request);
    } else {
        give_and_drain_cache(request);
    }
}

/* MPI_Finalize has destroyed the communicators, so the references to them are not given back. */
void pool_destroy(void)
{
    lock_pool();
    while (!LIST_EMPTY(&pool.caches))
        empty_cache(LIST_FIRST(&pool.caches));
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
    unlock_pool();
}
