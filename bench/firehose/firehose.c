/*
 * Rank 0 makes random puts, one at a time, in three ways: to a window that is pinned
 * whole, to one under Firehose, and by a rendezvous that pins and unpins for each put.
 * compare.py runs it on the device model, and draws the result.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/fence/median.h"
#include "host/core/endpoint.h"
#include "tests/rma/job.h"

#define BUDGET (4 * MIB)
#define LARGEST (10 * BUDGET)
#define LARGE (64 * KIB)
enum { TRIALS = 31, PUTS = 40 };
enum { LIMITED = 1, UNLIMITED = 2 }; /* the targets: a budget belongs to a process */
enum way { WHOLE, FIREHOSE, RENDEZVOUS, WAYS };

static const double working_sets[] = {0.1, 0.25, 0.5, 0.75, 1, 2, 5, 10};
static const size_t lengths[] = {8, LARGE};

static weir_window *windows[2];
static char *base, *source;

static struct peer *other(void)
{
    return me.endpoint->messenger.worker.peers[!me.rank];
}

static void tell(uint64_t tag, uint64_t data)
{
    OK(weir_send(me.endpoint, !me.rank, NULL, 0, tag, data, WEIR_INJECT, NULL));
}

static struct weir_completion hear(void)
{
    OK(weir_receive(me.endpoint, !me.rank, NULL, 0, 0, UINT64_MAX, 0, NULL));
    const struct weir_completion heard = next_completion();
    OK(heard.status);
    return heard;
}

static void written(struct transport_operation *operation, int status)
{
    OK(status);
    operation->done = NULL;
}

/* The next request says that this put is over, which saves the rendezvous a message. */
static void put_by_rendezvous(size_t offset, size_t length)
{
    tell(length, offset);
    const struct weir_completion grant = hear();
    struct transport_operation write = {.done = written,
                                        .local = source,
                                        .length = length,
                                        .remote = grant.data,
                                        .key = (uint32_t)grant.tag};
    struct connection *connection = other()->connection;
    OK(endpoint_enter(me.endpoint));
    if (length > TRANSPORT_MAX_INLINE)
        OK(memory_acquire(other()->path->memory, source, length, 0, &write.region));
    connection->transport->ops->submit(connection, &write);
    endpoint_leave(me.endpoint, 0);
    while (write.done)
        OK(weir_poll(me.endpoint, NULL, 0));
    OK(endpoint_enter(me.endpoint));
    if (write.region)
        memory_release(other()->path->memory, write.region);
    endpoint_leave(me.endpoint, 0);
}

/* Also polls for Firehose, until a request for no bytes. */
static void serve(void)
{
    const struct transport_region *pin = NULL;
    for (struct weir_completion request = hear(); request.tag; request = hear()) {
        struct memory_domain *memory = other()->path->memory;
        if (pin)
            memory_unpin(memory, pin);
        OK(memory_pin(memory, NULL, base + request.data, request.tag,
                      TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE, &pin));
        tell(pin->key, (uintptr_t)pin->address);
    }
}

static void put(enum way way, size_t offset, size_t length)
{
    if (way == RENDEZVOUS) {
        put_by_rendezvous(offset, length);
        return;
    }
    OK(weir_put(windows[way], 1, offset, source, length));
    OK(weir_flush(windows[way], 1));
}

/* Each put lies at a multiple of its length. */
static double mean_us(enum way way, size_t span, size_t length)
{
    static unsigned short state[3];
    const uint64_t start = now_ns();
    for (int i = 0; i < PUTS; i++)
        put(way, (size_t)(erand48(state) * (double)span) / length * length, length);
    return (double)(now_ns() - start) / PUTS / (double)MICROSECOND;
}

/* The ways take turns, so that all meet the same machine. The figure is the median of the means. */
static void measure(double working_set, size_t length)
{
    const size_t span = (size_t)(working_set * (double)BUDGET) / LARGE * LARGE;
    double means[WAYS][TRIALS];
    for (size_t offset = 0; offset < smaller(span, BUDGET); offset += LARGE)
        put(FIREHOSE, offset, sizeof(uint64_t));
    const uint64_t hits = counter("firehose_hits");
    for (int trial = 0; trial < TRIALS; trial++)
        for (enum way way = 0; way < WAYS; way++)
            means[way][trial] = mean_us(way, span, length);
    printf("%zu %g %.2f", length, working_set,
           (double)(counter("firehose_hits") - hits) / (TRIALS * PUTS));
    for (enum way way = 0; way < WAYS; way++)
        printf(" %.1f", median(means[way], TRIALS));
    putchar('\n');
}

static void originate(void)
{
    for (enum way way = 0; way < WAYS; way++)
        put(way, 0, LARGE);
    puts("bytes working_set hit_rate whole_us firehose_us rendezvous_us");
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        for (size_t j = 0; j < COUNT_OF(working_sets); j++)
            measure(working_sets[j], lengths[i]);
    tell(0, 0);
}

static void run(void)
{
    REQUIRE((base = aligned_alloc(LARGE, LARGEST)) && (source = aligned_alloc(LARGE, LARGE)));
    fill(base, LARGEST, 0);
    fill(source, LARGE, 1);
    for (enum way way = 0; way < RENDEZVOUS; way++) {
        const uint32_t group[] = {0, way == WHOLE ? UNLIMITED : LIMITED};
        if (!me.rank || me.rank == group[1])
            OK(weir_window_create(me.endpoint, base, me.rank ? LARGEST : 0, 0, &windows[way]));
        join(windows[way], group, 2);
    }
    if (!me.rank)
        originate();
    else if (me.rank == LIMITED)
        serve();
    while (me.rank == UNLIMITED && !me.boards[0].value)
        usleep(50000);
    me.boards[0].value = 1;
    REQUIRE(!me.rank || holds(base, sizeof(uint64_t), 1));
    if (me.rank == UNLIMITED && counter("registered_peak_bytes") < LARGEST)
        job_fail(__FILE__, __LINE__, "a window pinned whole; raise `ulimit -l` to 65536", 0);
}

int main(void)
{
    static char *const settings[] = {"registration_limit=0", "registration_limit=4MiB",
                                     "registration_limit=0"};
    return !job_run(&(struct job){.run = run,
                                  .ranks = COUNT_OF(settings),
                                  .settings = settings,
                                  .settings_count = COUNT_OF(settings),
                                  .extra = "transport=mlx5"});
}
