#include "host/transfer/request.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"
#include "host/memory/memory.h"

_Static_assert(sizeof(struct request) == 2 * CACHE_LINE, "a request is two cache lines");

ASIDE bool requests_grow(struct requests *requests)
{
    const size_t used = requests->count / REQUESTS_PER_CHUNK;
    struct request *chunk = NULL;
    if (requests->count < UINT32_C(1) << IMMEDIATE_SHIFT)
        chunk = aligned_alloc(CACHE_LINE, REQUESTS_PER_CHUNK * sizeof *chunk);
    if (chunk && (used & (used - 1)) == 0) {
        struct request **chunks = realloc(requests->chunks, (2 * used + 1) * sizeof(void *));
        if (chunks) {
            requests->chunks = chunks;
        } else {
            free(chunk);
            chunk = NULL;
        }
    }
    if (!chunk) {
        error_describe("out of memory with %u operations under way; let some complete",
                       requests->count);
        return false;
    }
    memset(chunk, 0, REQUESTS_PER_CHUNK * sizeof *chunk);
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
