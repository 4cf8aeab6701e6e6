#include "dpu/shards.h"

#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <semaphore.h>
#include <stdio.h>

#include "dpu/options.h"
#include "dpu/ring.h"
#include "host/base/error.h"
#include "host/base/idle.h"

#define SPIN_NS (200 * MICROSECOND)

enum { RING_SLOTS = 4096, WORK_AT_ONCE = 32 };

struct shard {
    struct rte_ring *ring;
    sem_t alarm;
    /* The front's. */
    uint32_t endpoints;
    bool given_work;
    /*
     * The shard sets it and then looks at its ring; the front fills the ring and then takes it.
     * Both exchange, so whichever comes second acquires what the first did.
     */
    _Alignas(CACHE_LINE) _Atomic bool asleep;
};

static struct shard shards[MOST_LCORES];
static unsigned shard_count;
static bool never_sleep;
static _Atomic bool stopping; /* sem_post() publishes it to a shard that sleeps */

static void sleep_until_woken(struct shard *shard)
{
    atomic_exchange(&shard->asleep, true);
    if (!ring_count(shard->ring))
        sem_wait(&shard->alarm);
}

static int run(void *argument)
{
    struct shard *shard = argument;
    struct idle idle = {0};
    struct work burst[WORK_AT_ONCE];
    uint64_t quiet_since = 0;
    while (!atomic_load_explicit(&stopping, memory_order_relaxed)) {
        const unsigned count =
            rte_ring_sc_dequeue_burst_elem(shard->ring, burst, sizeof *burst, WORK_AT_ONCE, NULL);
        for (unsigned i = 0; i < count; i++)
            endpoint_execute(&burst[i]);
        if (count)
            quiet_since = 0;
        if (!idle_should_yield(&idle, count))
            continue;
        if (!quiet_since)
            quiet_since = now_ns();
        if (never_sleep || now_ns() - quiet_since < SPIN_NS)
            idle_yield(&idle);
        else
            sleep_until_woken(shard);
    }
    return 0;
}

int shards_start(bool busy_poll)
{
    unsigned lcore;
    never_sleep = busy_poll;
    RTE_LCORE_FOREACH_WORKER(lcore)
    {
        struct shard *shard = &shards[shard_count];
        char name[RTE_RING_NAMESIZE];
        snprintf(name, sizeof name, "shard-%u", lcore);
        shard->ring = rte_ring_create_elem(name, sizeof(struct work), RING_SLOTS, SOCKET_ID_ANY,
                                           RING_F_SP_ENQ | RING_F_SC_DEQ);
        if (shard->ring)
            ring_start(shard->ring);
        sem_init(&shard->alarm, 0, 0);
        if (!shard->ring || rte_eal_remote_launch(run, shard, lcore))
            return FAIL(WEIR_ESYSTEM, "cannot start lcore %u: %s; lower --lcores", lcore,
                        rte_strerror(rte_errno));
        shard_count++;
    }
    return WEIR_OK;
}

void shards_stop(void)
{
    atomic_store(&stopping, true);
    for (unsigned i = 0; i < shard_count; i++)
        sem_post(&shards[i].alarm);
    rte_eal_mp_wait_lcore();
}

struct shard *shard_join(void)
{
    struct shard *best = NULL;
    for (unsigned i = 0; i < shard_count; i++)
        if (!best || shards[i].endpoints < best->endpoints)
            best = &shards[i];
    if (best)
        best->endpoints++;
    return best;
}

void shard_leave(struct shard *shard)
{
    if (shard)
        shard->endpoints--;
}

bool shard_has_room(const struct shard *shard)
{
    return !shard || ring_count(shard->ring) < rte_ring_get_capacity(shard->ring);
}

void shard_submit(struct shard *shard, const struct work *work)
{
    endpoint_count_work(work->endpoint);
    if (!shard) {
        endpoint_execute(work);
        return;
    }
    ring_put(shard->ring, work, sizeof *work);
    shard->given_work = true;
}

void shards_wake(void)
{
    for (unsigned i = 0; i < shard_count; i++) {
        if (shards[i].given_work && atomic_exchange(&shards[i].asleep, false))
            sem_post(&shards[i].alarm);
        shards[i].given_work = false;
    }
}
