#include "host/transfer/request.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "host/base/error.h"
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
        return requests->chunks[chunk - 1] + REQUESTS_PER_CHUNK;
    if (chunk < CHUNKS_PER_HUGE_PAGE)
        return aligned_alloc(CACHE_LINE, CHUNK_BYTES);
    struct request *memory = aligned_alloc(HUGE_PAGE, HUGE_PAGE);
    if (memory)
        madvise(memory, HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

static bool list_has_room(struct requests *requests, size_t used)
{
    if (used & (used - 1))
        return true;
    struct request **chunks = realloc(requests->chunks, (2 * used + 1) * sizeof(void *));
    if (chunks)
        requests->chunks = chunks;
    return chunks != NULL;
}

ASIDE bool requests_grow(struct requests *requests)
{
    const size_t used = requests->count / REQUESTS_PER_CHUNK;
    struct request *chunk = NULL;
    if (requests->count < UINT32_C(1) << IMMEDIATE_SHIFT && list_has_room(requests, used))
        chunk = allocate_chunk(requests, used);
    if (!chunk) {
        error_describe("out of memory with %u operations under way; let some complete",
                       requests->count);
        return false;
    }
    memset(chunk, 0, CHUNK_BYTES);
    requests->chunks[used] = chunk;
    for (uint32_t i = REQUESTS_PER_CHUNK; i-- > 0;) {
        chunk[i].index = requests->count + i;
        if (chunk[i].index)
            request_free(requests, &chunk[i]);
    }
    requests->count += REQUESTS_PER_CHUNK;
    return true;
}

void requests_destroy(struct requests *requests)
{
    for (uint32_t index = 0; index < requests->count; index++)
        request_release_memory(request_at(requests, index));
    for (uint32_t i = 0; i < requests->count / REQUESTS_PER_CHUNK; i++)
        if (starts_allocation(i))
            free(requests->chunks[i]);
    free(requests->chunks);
}

/* Searches outwards from the last hit, since programs cancel in or against the order of posting. */
struct request *request_with_context(struct requests *requests, const void *context)
{
    const uint32_t start = requests->last_cancelled;
    for (uint32_t distance = 0; distance < requests->count; distance++) {
        const uint32_t candidates[] = {start + distance, start - distance - 1};
        for (size_t i = 0; i < COUNT_OF(candidates); i++) {
            struct request *request = request_find(requests, candidates[i], REQUEST_POSTED);
            if (request && request->context == context && !request->status) {
                requests->last_cancelled = request->index;
                return request;
            }
        }
    }
    return NULL;
}

ASIDE void request_release_memory(struct request *request)
{
    if (request->region)
        memory_release(request->domain, request->region);
    if (request->owns_buffer)
        free(request->buffer);
    request->region = NULL;
    request->owns_buffer = false;
}

ASIDE void request_fail(struct requests *requests, struct request *request, int status,
                        const char *reason)
{
    request_release_memory(request);
    if (request->flags & WEIR_INJECT) {
        request->status = WEIR_OK;
        request_free(requests, request);
        return;
    }
    if (status != WEIR_ETRUNCATED)
        request->length = 0;
    request->status = (int8_t)status;
    request->reason = reason ? reason : weir_strerror(status);
    request_enqueue(requests, request);
}
