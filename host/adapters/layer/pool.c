#include "host/adapters/layer/pool.h"

#include <sys/mman.h>

enum { CHUNK_REQUESTS = 4096, CHUNKS = MOST_REQUESTS / CHUNK_REQUESTS };
enum { FIRST_CHUNK = LASTING_REQUESTS / CHUNK_REQUESTS };

struct chunk {
    struct request *first_free;
    uint32_t used, touched;
    struct request requests[CHUNK_REQUESTS];
};

struct pool pool;

static uint32_t lasting_touched = FIRST_REQUEST;
static struct chunk *chunks[CHUNKS];
static uint32_t first_open = FIRST_CHUNK; /* all chunks before it are full */

ASIDE struct request *pool_take_slowly(void)
{
    if (lasting_touched < LASTING_REQUESTS) {
        pool.lasting[lasting_touched].index = lasting_touched;
        return &pool.lasting[lasting_touched++];
    }
    while (first_open < CHUNKS && chunks[first_open] && chunks[first_open]->used == CHUNK_REQUESTS)
        first_open++;
    struct chunk *chunk = first_open < CHUNKS ? chunks[first_open] : MAP_FAILED;
    if (!chunk)
        chunk =
            mmap(NULL, sizeof *chunk, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        return NULL;
    chunks[first_open] = chunk;
    chunk->used++;
    struct request *request = chunk->first_free;
    if (request) {
        chunk->first_free = request->next_free;
    } else {
        request = &chunk->requests[chunk->touched];
        request->index = first_open * CHUNK_REQUESTS + chunk->touched++;
    }
    return request;
}

/* The chunk that is being taken from stays, so that one request does not map and unmap it. */
ASIDE void pool_give_slowly(struct request *request)
{
    const uint32_t number = request->index / CHUNK_REQUESTS, open = first_open;
    struct chunk *chunk = chunks[number];
    request->next_free = chunk->first_free;
    chunk->first_free = request;
    chunk->used--;
    first_open = number < open ? number : open;
    const uint32_t other = number < open ? open : number;
    if (other != first_open && other < CHUNKS && chunks[other] && !chunks[other]->used) {
        munmap(chunks[other], sizeof *chunk);
        chunks[other] = NULL;
    }
}

ASIDE struct request *pool_find_slowly(uint32_t index)
{
    if (index < LASTING_REQUESTS)
        return &pool.lasting[index];
    struct chunk *chunk = index < MOST_REQUESTS ? chunks[index / CHUNK_REQUESTS] : NULL;
    return chunk ? &chunk->requests[index % CHUNK_REQUESTS] : NULL;
}
