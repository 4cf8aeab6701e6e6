/* Progress, of Weir and of the library. Each of these may leave the gate for a while. */
#ifndef WEIR_LAYER_PROGRESS_H
#define WEIR_LAYER_PROGRESS_H

#include "host/adapters/layer/request.h"

enum { BATCH = 32 };

struct progress {
    int turns_to_library; /* over all calls, since each may be short */
    struct weir_completion batch[BATCH];
};

extern __attribute__((visibility("hidden"))) struct progress progress;

void progress_give_way(unsigned waited);

/*
 * Ends a turn of a loop that has taken `waited` turns so far. Other threads get in, and now and
 * then the library runs: a peer may be waiting for it.
 */
static inline void progress_end_turn(unsigned waited)
{
    if (UNLIKELY(--progress.turns_to_library <= 0 || layer.threaded))
        progress_give_way(waited);
}

/* Stays inside the gate. A broken endpoint has failed every operation before it refuses a poll. */
static inline bool progress_poll(void)
{
    const int count = weir_poll(layer.endpoint, progress.batch, BATCH);
    for (int i = 0; i < count; i++)
        request_complete(progress.batch[i].context, &progress.batch[i]);
    return count > 0;
}

/* Returns whether any request may have ended. */
static inline bool progress_turn(unsigned waited)
{
    const bool delivered = progress_poll();
    progress_end_turn(waited);
    return delivered || layer.threaded;
}

static inline void progress_until(const struct request *request)
{
    for (unsigned waited = 0; request->state == REQUEST_PENDING; waited++)
        progress_turn(waited);
}

#endif
