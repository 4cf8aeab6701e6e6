/* A worker's life. */
#include "host/worker/worker.h"

#include <malloc.h>

#include "host/match/map.h"

int worker_init(struct worker *worker, const struct worker_handlers *handlers)
{
    worker->handlers = handlers;
    worker->polls = worker->fetches = FIRST_COUNT;
    worker->requests.tasks = &worker->tasks;
    worker->credits.review.run = credits_review_starved;
    if (!(worker->identities = map_create()) || !(worker->links.identities = map_create()))
        return FAIL(WEIR_ENOMEM, "out of memory for an endpoint");
    return WEIR_OK;
}

void worker_trim(struct worker *worker)
{
    enum { WORTH_TRIMMING = 4 << 20 };
    requests_trim(&worker->requests);
    counter_raise(&worker->earlier_heap_peak, worker->heap_peak);
    if (worker->earlier_heap_peak > 2 * worker->heap_peak + WORTH_TRIMMING) {
        malloc_trim(0);
        worker->earlier_heap_peak = 0;
    }
    worker->heap_peak = worker->heap_bytes;
}

void worker_destroy(struct worker *worker)
{
    unexpected_destroy(&worker->unexpected);
    requests_destroy(&worker->requests);
    peers_destroy(worker);
    links_destroy(worker);
}
