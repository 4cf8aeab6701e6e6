#include "host/trace/live.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>

_Static_assert(sizeof(struct live) <= LIVE_SEGMENT_BYTES, "the figures fit their segment");

struct live *live_open(enum live_role role, const struct settings *settings)
{
    const int segment = shmget(IPC_PRIVATE, LIVE_SEGMENT_BYTES, IPC_CREAT | 0600);
    if (segment < 0)
        return NULL;
    struct live *live = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    if ((intptr_t)live == -1)
        return NULL;
    madvise(live, LIVE_SEGMENT_BYTES, MADV_DONTFORK); /* a child must not keep it on show */

    struct job job;
    job_identify(&job);
    live->identity = (struct live_identity){
        .role = role,
        .rank = role == LIVE_DAEMON ? NO_RANK : job.self.rank,
        .pid = job.self.pid,
        .engine = role == LIVE_DAEMON ? PLACEMENT_DPU : settings->engine,
        .posted = settings ? (uint32_t)settings->posted : 0,
        .unexpected = settings ? (uint32_t)settings->unexpected : 0,
    };
    snprintf(live->identity.job, sizeof live->identity.job, "%s", job.name.text);
    snprintf(live->identity.program, sizeof live->identity.program, "%s",
             program_invocation_short_name);
    live_publish(live, &(struct counters){0},
                 &(struct live_levels){.endpoints = role == LIVE_ENDPOINT});
    atomic_store_explicit(&live->magic, LIVE_MAGIC, memory_order_release);
    return live;
}

void live_close(struct live *live)
{
    if (!live)
        return;
    atomic_store_explicit(&live->magic, 0, memory_order_relaxed);
    shmdt(live);
}

void live_publish(struct live *live, const struct counters *counters,
                  const struct live_levels *levels)
{
    if (!live)
        return;
    const uint64_t figures[LIVE_FIGURES] = {
        [LIVE_TIME] = now_ns(),
        [LIVE_POSTED] = levels->posted,
        [LIVE_UNEXPECTED] = levels->unexpected,
        [LIVE_PINNED_BYTES] = levels->pinned_bytes,
        [LIVE_ENDPOINTS] = levels->endpoints,
        [LIVE_MATCHED_ENGINE] = counters->matched_engine,
        [LIVE_MATCHED_HOST] = counters->matched_host,
        [LIVE_SPILLED_POSTED] = counters->spilled_posted,
        [LIVE_SPILLED_UNEXPECTED] = counters->spilled_unexpected,
        [LIVE_PEAK_POSTED] = counters->peak_posted,
        [LIVE_PEAK_UNEXPECTED] = counters->peak_unexpected,
        [LIVE_SENT] = counters->sent_eager + counters->sent_rendezvous,
    };
    atomic_fetch_add(&live->sequence, 1);
    for (size_t i = 0; i < LIVE_FIGURES; i++)
        atomic_store_explicit(&live->figures[i], figures[i], memory_order_release);
    atomic_fetch_add(&live->sequence, 1);
}
