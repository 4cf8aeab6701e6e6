#include "host/worker/contexts.h"

#include <stdlib.h>

#include "host/match/map.h"

static bool is_waiting(const struct request *request)
{
    return request && request->state == REQUEST_POSTED && !request->status;
}

static uint32_t *slot_of(const struct requests *requests, uint32_t index)
{
    return &requests->chunks[index / REQUESTS_PER_CHUNK].slots[index % REQUESTS_PER_CHUNK];
}

static bool take_in(struct requests *requests, struct request_chunk *chunk)
{
    if ((!chunk->slots && !(chunk->slots = calloc(REQUESTS_PER_CHUNK, sizeof *chunk->slots))) ||
        overflow_reserve(&requests->contexts,
                         (size_t)requests->contexts->count + REQUESTS_PER_CHUNK))
        return false;
    struct hashed *table = requests->contexts;
    for (uint32_t i = 0; i < REQUESTS_PER_CHUNK; i++) {
        const struct request *request = &chunk->requests[i];
        uint32_t *slot = &chunk->slots[i];
        if (!is_waiting(request) ||
            (*slot && table->nodes[*slot].entry.tag == (uintptr_t)request->context))
            continue;
        if (*slot)
            hashed_remove_key(table, *slot);
        *slot = hashed_insert_key(table, &(struct match_entry){.tag = (uintptr_t)request->context,
                                                               .cookie = request->index});
    }
    return true;
}

static bool bring_up_to_date(struct requests *requests)
{
    if (!requests->contexts && !(requests->contexts = map_create()))
        return false;
    while (requests->unindexed) {
        struct request_chunk *chunk = &requests->chunks[requests->unindexed - 1];
        if (!take_in(requests, chunk))
            return false;
        requests->unindexed = chunk->next_unindexed;
        chunk->unindexed = false;
    }
    return !requests->count || take_in(requests, &requests->chunks[requests->current]);
}

static struct request *look_up(struct requests *requests, const void *context)
{
    for (uint64_t index; map_take(requests->contexts, (uintptr_t)context, &index);) {
        struct request *request = request_at(requests, (uint32_t)index);
        *slot_of(requests, (uint32_t)index) = HASHED_NONE;
        if (is_waiting(request) && request->context == context)
            return request;
    }
    return NULL;
}

static struct request *search_between(const struct requests *requests, const void *context,
                                      uint32_t index, uint32_t end)
{
    for (; index != end; index++) {
        struct request *request = request_find(requests, index, REQUEST_POSTED);
        if (is_waiting(request) && request->context == context)
            return request;
    }
    return NULL;
}

struct request *contexts_find(struct requests *requests, const void *context)
{
    /* Programs mostly cancel in or against the order of posting. */
    const uint32_t last = requests->last_found;
    struct request *request = search_between(requests, context, last - 1, last + 2);
    if (!request)
        request = bring_up_to_date(requests)
                      ? look_up(requests, context)
                      : search_between(requests, context, 0, requests->count);
    if (request)
        requests->last_found = request->index;
    return request;
}
