#include "host/adapters/ompi/progress.h"

#include <pthread.h>

#include "host/adapters/ompi/request.h"

enum { BATCH = 32, POLLS_PER_ROUND = 64 };

/* A request's callback may make progress itself. The inner call then goes on with this batch. */
static struct weir_completion batch[BATCH] = {{.size = sizeof *batch}};
static int delivered, polled;

static inline void deliver(const struct weir_completion *completion)
{
    if (!(completion->flags & (TO_WAITER | TO_HANDLER))) {
        request_complete(completion->context, completion);
        return;
    }
    if (completion->flags & TO_HANDLER) {
        struct handler *handler = completion->context;
        handler->complete(handler, completion);
        return;
    }
    struct waiter *waiter = completion->context;
    ASSERT(!waiter->done || completion->flags & UNWANTED);
    waiter->code = status_fill(waiter->status, completion);
    waiter->done = true;
}

static inline int poll_and_deliver(void)
{
    if (LIKELY(delivered == polled)) {
        /* A broken endpoint has failed every operation by the time that it refuses a poll. */
        const int count = weir_poll(pml.endpoint, batch, BATCH);
        if (count <= 0)
            return 0;
        for (int i = 1; i < count; i++)
            request_fetch(batch[i].context);
        polled = count;
        delivered = 0;
    }
    ASSERT(delivered < polled && polled <= BATCH);
    const int count = polled - delivered;
    while (delivered < polled)
        deliver(&batch[delivered++]);
    return count;
}

/* One thread polls for all. */
ASIDE static int poll_among_threads(void)
{
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (pthread_mutex_trylock(&lock) != 0)
        return 0;
    const int count = poll_and_deliver();
    pthread_mutex_unlock(&lock);
    return count;
}

FLAT int progress_once(void)
{
    return UNLIKELY(pml.threaded) ? poll_among_threads() : poll_and_deliver();
}

/* The other parts of Open MPI get a round now and then, and every time if it wants to yield. */
FLAT ASIDE int progress_until(const struct waiter *waiter)
{
    static unsigned polls; /* over all waits, since each may be short */
    while (!waiter->done) {
        if (UNLIKELY(opal_progress_yield_when_idle || ++polls % POLLS_PER_ROUND == 0))
            opal_progress();
        else
            poll_and_deliver();
    }
    return waiter->code;
}
