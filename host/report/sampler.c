#include "host/report/sampler.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/random.h"
#include "host/base/thread.h"

/*
 * A sample takes the rank's core for some microseconds. At periods of 2 ms or less,
 * host/base/idle.c would also conclude that the core is shared. The period varies, so as to follow
 * no loop's rhythm.
 */
#define SHORTEST_PERIOD_NS (3 * MILLISECOND)
#define LONGEST_PERIOD_NS (9 * MILLISECOND)

enum { KINDS = WEIR_CALL_WINDOW + 1 };

_Static_assert(offsetof(struct counters, wait_window_ns) ==
                   offsetof(struct counters, sampled_ns) + WEIR_CALL_WINDOW * sizeof(uint64_t),
               "the waits follow the whole time, in the order of enum weir_call");

struct sampler {
    int (*hook)(void);
    pthread_t thread;
    sem_t stop;
    _Atomic uint64_t spent_ns[KINDS]; /* these order nothing */
};

/* False once it is to stop. */
static bool nap(struct sampler *sampler, uint64_t until)
{
    const struct timespec end = {(time_t)(until / SECOND), (long)(until % SECOND)};
    return sem_clockwait(&sampler->stop, CLOCK_MONOTONIC, &end) != 0;
}

static void *run(void *argument)
{
    struct sampler *sampler = argument;
    unsigned seed = (unsigned)random_word();
    for (uint64_t last = now_ns(), now;
         nap(sampler, last + SHORTEST_PERIOD_NS +
                          (uint64_t)rand_r(&seed) % (LONGEST_PERIOD_NS - SHORTEST_PERIOD_NS));
         last = now) {
        const int kind = sampler->hook();
        now = now_ns();
        if (kind >= WEIR_CALL_NONE && kind < KINDS)
            atomic_fetch_add_explicit(&sampler->spent_ns[kind], now - last, memory_order_relaxed);
    }
    return NULL;
}

int sampler_start(int (*hook)(void), struct sampler **result)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return FAIL(WEIR_ENOMEM, "out of memory for timing the application's calls");
    sampler->hook = hook;
    sem_init(&sampler->stop, 0, 0);
    const int status = thread_start(&sampler->thread, "weir-sampler", run, sampler);
    if (status)
        free(sampler);
    else
        *result = sampler;
    return status;
}

void sampler_read(const struct sampler *sampler, struct counters *counters)
{
    if (!sampler)
        return;
    counters->sampled_ns = atomic_load(&sampler->spent_ns[WEIR_CALL_NONE]);
    for (int kind = WEIR_CALL_NONE + 1; kind < KINDS; kind++) {
        const uint64_t spent = atomic_load(&sampler->spent_ns[kind]);
        COUNTER_AFTER(counters, sampled_ns, kind) = spent;
        counters->sampled_ns += spent;
    }
}

void sampler_stop(struct sampler *sampler)
{
    if (!sampler)
        return;
    sem_post(&sampler->stop);
    pthread_join(sampler->thread, NULL);
    sem_destroy(&sampler->stop);
    free(sampler);
}
