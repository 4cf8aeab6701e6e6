#include "host/adapters/ompi/progress.h"

#include <pthread.h>
#include <sched.h>
#include <sys/queue.h>

#include "host/adapters/ompi/request.h"
#include "host/adapters/ompi/turns.h"
#include "host/adapters/ompi/yielding.h"

enum { BATCH = 32, POLLS_PER_ROUND = 64 };

struct poller {
    /* A callback may make progress itself. The inner call then goes on with this batch. */
    const struct weir_completion *next, *end;
    unsigned polls; /* over all waits, since each may be short */
    /* Odd from before a poll until its completions are delivered, which it then releases. */
    _Atomic unsigned phase;
    bool is_listed;
    LIST_ENTRY(poller) link;
};

static THREAD_LOCAL struct poller self;
struct rounds rounds;

static struct {
    LIST_HEAD(, poller) list;
    pthread_mutex_t lock;
    pthread_key_t key;
    bool has_key;
} pollers = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void unlist(void *poller)
{
    pthread_mutex_lock(&pollers.lock);
    LIST_REMOVE((struct poller *)poller, link);
    pthread_mutex_unlock(&pollers.lock);
}

ASIDE static void enlist(void)
{
    self.is_listed = true;
    pthread_mutex_lock(&pollers.lock);
    pollers.has_key = pollers.has_key || pthread_key_create(&pollers.key, unlist) == 0;
    if (pollers.has_key && pthread_setspecific(pollers.key, &self) == 0)
        LIST_INSERT_HEAD(&pollers.list, &self, link);
    pthread_mutex_unlock(&pollers.lock);
}

void progress_settle(void)
{
    pthread_mutex_lock(&pollers.lock);
    for (struct poller *other = LIST_FIRST(&pollers.list); other; other = LIST_NEXT(other, link)) {
        const unsigned phase = atomic_load(&other->phase);
        while (other != &self && phase % 2 && atomic_load(&other->phase) == phase)
            sched_yield();
    }
    pthread_mutex_unlock(&pollers.lock);
}

static inline void wake(const struct weir_completion *completion)
{
    struct waiter *waiter = completion->context;
    ASSERT(!waiter->done);
    waiter->code = status_fill(waiter->status, completion);
    atomic_store_explicit(&waiter->done, true, memory_order_release);
}

int32_t progress_rank_of(void *context, uint32_t flags)
{
    if (flags & (TO_HANDLER | UNWANTED))
        return -1;
    return flags & TO_WAITER ? ((struct waiter *)context)->rank : ((struct request *)context)->rank;
}

static inline void deliver(const struct weir_completion *completion)
{
    if (LIKELY(!(completion->flags & (TO_WAITER | TO_HANDLER | UNWANTED)))) {
        if (UNLIKELY(((struct request *)completion->context)->base.req_complete_cb))
            progress_owe_rounds();
        request_complete(completion->context, completion);
    } else if (completion->flags & TO_WAITER) {
        wake(completion);
    } else if (completion->flags & TO_HANDLER) {
        struct handler *handler = completion->context;
        handler->complete(handler, completion);
    }
}

ASIDE FLAT static int deliver_rest(void)
{
    const int count = (int)(self.end - self.next);
    for (int i = 1; i < count; i++)
        request_fetch(self.next[i].context);
    for (const struct weir_completion *completion; (completion = self.next);) {
        self.next = completion + 1 == self.end ? NULL : completion + 1;
        deliver(completion);
    }
    return count;
}

static inline int poll_and_deliver(void)
{
    struct weir_completion batch[BATCH];
    if (UNLIKELY(self.next))
        return deliver_rest();
    batch->size = sizeof *batch;
    /* A broken endpoint has failed every operation by the time that it refuses a poll. */
    const int count = weir_poll(pml.endpoint, batch, BATCH);
    if (count <= 0)
        return 0;
    if (count == 1 && batch->flags & TO_WAITER) {
        wake(batch);
        return 1;
    }
    self.next = batch;
    self.end = batch + count;
    deliver_rest();
    self.next = self.end = NULL;
    return count;
}

static inline int poll_among_threads(void)
{
    if (UNLIKELY(!self.is_listed))
        enlist();
    /* Weir's gate publishes this to whoever gets a later completion. An inner call keeps it odd. */
    const unsigned phase = atomic_load_explicit(&self.phase, memory_order_relaxed);
    atomic_store_explicit(&self.phase, phase | 1, memory_order_relaxed);
    const int count = poll_and_deliver();
    atomic_store_explicit(&self.phase, phase + 2, memory_order_release);
    return count;
}

FLAT int progress_once(void)
{
    yielding_take_over();
    return UNLIKELY(pml.threaded) ? poll_among_threads() : poll_and_deliver();
}

/* The other parts of Open MPI get a round now and then, and at once if it wants to yield. */
static inline bool is_round_due(void)
{
    return UNLIKELY(opal_progress_yield_when_idle || ++self.polls % POLLS_PER_ROUND == 0);
}

bool progress_is_round_owed(void)
{
    const unsigned owed = atomic_load_explicit(&rounds.owed, memory_order_relaxed);
    if (LIKELY(!owed))
        return is_round_due();
    atomic_store_explicit(&rounds.owed, owed - 1, memory_order_relaxed);
    return true;
}

bool progress_is_idle(void)
{
    if (UNLIKELY((uintptr_t)self.next | opal_progress_yield_when_idle |
                     atomic_load_explicit(&rounds.owed, memory_order_relaxed) ||
                 (self.polls + 1) % POLLS_PER_ROUND == 0) ||
        !weir_is_idle(pml.endpoint))
        return false;
    self.polls++;
    return true;
}

FLAT void progress_glance(void)
{
    if (UNLIKELY(progress_is_round_owed()))
        opal_progress();
    else
        progress_once();
}

static inline bool is_done(const struct waiter *waiter)
{
    return atomic_load_explicit(&waiter->done, memory_order_acquire);
}

FLAT ASIDE int progress_alone(const struct waiter *waiter)
{
    ASSERT(!pml.threaded);
    do {
        if (is_round_due())
            opal_progress();
        else
            poll_and_deliver();
    } while (!is_done(waiter));
    return waiter->code;
}

FLAT ASIDE int progress_among_threads(const struct waiter *waiter)
{
    struct turn turn = turn_begin();
    while (!is_done(waiter)) {
        if (!turn_take(&turn))
            continue;
        if (is_round_due())
            opal_progress();
        else
            poll_among_threads();
    }
    turn_end(&turn);
    return waiter->code;
}
