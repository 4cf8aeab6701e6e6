#include "host/worker/request.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/match/overflow.h"
#include "host/memory/memory.h"

_Static_assert(sizeof(struct request) == 2 * CACHE_LINE, "a request is two cache lines");

/* A deep queue is matched all over its memory, so past the first huge page it gets whole ones. */
enum {
    HUGE_PAGE = 2 << 20,
    CHUNK_BYTES = REQUESTS_PER_CHUNK * sizeof(struct request),
    CHUNKS_PER_HUGE_PAGE = HUGE_PAGE / CHUNK_BYTES,
};

static bool starts_allocation(size_t chunk)
{
    return chunk < CHUNKS_PER_HUGE_PAGE || chunk % CHUNKS_PER_HUGE_PAGE == 0;
}

static struct request *allocate_chunk(const struct requests *requests, size_t chunk)
{
    if (!starts_allocation(chunk))
        return requests->chunks[chunk - 1].requests + REQUESTS_PER_CHUNK;
    if (chunk < CHUNKS_PER_HUGE_PAGE)
        return aligned_alloc((size_t)getpagesize(), CHUNK_BYTES);
    struct request *memory = aligned_alloc(HUGE_PAGE, HUGE_PAGE);
    if (memory)
        madvise(memory, HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

static bool list_has_room(struct requests *requests, size_t used)
{
    if (used & (used - 1))
        return true;
    struct request_chunk *chunks = realloc(requests->chunks, (2 * used + 1) * sizeof *chunks);
    if (chunks)
        requests->chunks = chunks;
    return chunks != NULL;
}

static bool add_chunk(struct requests *requests)
{
    const uint32_t number = requests->count / REQUESTS_PER_CHUNK;
    struct request *memory = NULL;
    if (requests->count < UINT32_C(1) << IMMEDIATE_SHIFT && list_has_room(requests, number))
        memory = allocate_chunk(requests, number);
    if (!memory) {
        error_describe("out of memory with %u operations under way; let some complete",
                       requests->count);
        return false;
    }
    requests->chunks[number] = (struct request_chunk){.requests = memory, .released = true};
    requests->available = number + 1;
    requests->count += REQUESTS_PER_CHUNK;
    return true;
}

static void lay_out(struct request_chunk *chunk, uint32_t first_index)
{
    memset(chunk->requests, 0, CHUNK_BYTES);
    chunk->free = NULL;
    chunk->released = false;
    for (uint32_t i = REQUESTS_PER_CHUNK; i-- > 0 && first_index + i;) {
        chunk->requests[i].index = first_index + i;
        chunk->requests[i].next = chunk->free;
        chunk->free = &chunk->requests[i];
    }
}

static void mark_unindexed(struct requests *requests, uint32_t number)
{
    struct request_chunk *chunk = &requests->chunks[number];
    if (chunk->unindexed)
        return;
    chunk->unindexed = true;
    chunk->next_unindexed = requests->unindexed;
    requests->unindexed = number + 1;
}

ASIDE bool requests_grow(struct requests *requests)
{
    ASSERT(!requests->free);
    if (!requests->available && !add_chunk(requests))
        return false;
    mark_unindexed(requests, requests->current);
    requests->chunks[requests->current].used = true;
    requests->current = requests->available - 1;
    struct request_chunk *chunk = &requests->chunks[requests->current];
    if (chunk->released)
        lay_out(chunk, requests->current * REQUESTS_PER_CHUNK);
    requests->available = chunk->next_available;
    requests->free = chunk->free;
    chunk->free = NULL;
    chunk->free_count = 0;
    return true;
}

static bool is_idle(const struct request_chunk *chunk)
{
    return chunk->free_count == REQUESTS_PER_CHUNK;
}

static void drop_index(struct requests *requests)
{
    table_destroy(requests->contexts);
    requests->contexts = NULL;
    requests->unindexed = 0;
    for (uint32_t number = 0; number < requests->count / REQUESTS_PER_CHUNK; number++) {
        struct request_chunk *chunk = &requests->chunks[number];
        free(chunk->slots);
        chunk->slots = NULL;
        chunk->unindexed = false;
        if (!is_idle(chunk))
            mark_unindexed(requests, number);
    }
}

/* The pages read as zeros afterwards, so an index from outside finds a free request. */
void requests_trim(struct requests *requests)
{
    bool shrunk = false;
    for (uint32_t number = 0; number < requests->count / REQUESTS_PER_CHUNK; number++) {
        struct request_chunk *chunk = &requests->chunks[number];
        if (is_idle(chunk) && !chunk->used && !chunk->released) {
            /* Or the kernel would in time make a huge page again around any chunk that stays. */
            if (number >= CHUNKS_PER_HUGE_PAGE)
                madvise(requests->chunks[number - number % CHUNKS_PER_HUGE_PAGE].requests,
                        HUGE_PAGE, MADV_NOHUGEPAGE);
            madvise(chunk->requests, CHUNK_BYTES, MADV_DONTNEED);
            chunk->released = shrunk = true;
        }
        chunk->used = false;
    }
    if (shrunk)
        drop_index(requests);
}

struct request *request_after(const struct requests *requests, uint32_t index)
{
    while (++index < requests->count) {
        if (is_idle(&requests->chunks[index / REQUESTS_PER_CHUNK]))
            index |= REQUESTS_PER_CHUNK - 1;
        else if (request_at(requests, index)->state != REQUEST_FREE)
            return request_at(requests, index);
    }
    return NULL;
}

ASIDE void request_release_region(struct request *request)
{
    if (request->region)
        memory_release(request->domain, request->region);
    request->region = NULL;
}

/* In this order: until its key is dead, a peer may be following the layout. */
static void release(struct request *request)
{
    request_release_region(request);
    if (request->buffer.shape)
        buffer_close(&request->buffer);
    request->marks = 0;
}

void requests_destroy(struct requests *requests)
{
    FOR_EACH_REQUEST (request, requests)
        release(request);
    drop_index(requests);
    for (uint32_t i = 0; i < requests->count / REQUESTS_PER_CHUNK; i++)
        if (starts_allocation(i))
            free(requests->chunks[i].requests);
    free(requests->chunks);
}

void request_abandon(struct requests *requests, struct request *request)
{
    release(request);
    request->status = WEIR_OK;
    request_free(requests, request);
}

ASIDE void request_end(struct requests *requests, struct request *request)
{
    const bool continues = request->marks & REQUEST_CONTINUES;
    ASSERT(request->state != REQUEST_FREE && request->state != REQUEST_DONE);
    ASSERT(!(request->marks & (REQUEST_KEYED | REQUEST_HAS_SLOT)));
    release(request);
    if (continues) {
        request->state = REQUEST_DONE;
        task_schedule(requests->tasks, &((struct continuation *)request->context)->task);
    } else if (request->flags & (request->status ? WEIR_INJECT : WEIR_INJECT | WEIR_QUIET)) {
        request_abandon(requests, request);
    } else {
        request_enqueue(requests, request);
    }
}

ASIDE void request_fail(struct requests *requests, struct request *request, int status,
                        const char *reason)
{
    if (status != WEIR_ETRUNCATED)
        request->length = 0;
    request->status = (int8_t)status;
    request->reason = reason ? reason : weir_strerror(status);
    request_end(requests, request);
}
