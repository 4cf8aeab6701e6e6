#include "host/cli/top/snapshot.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

#include "host/cli/complain.h"
#include "host/trace/printable.h"

/* A process that was stopped within a refresh never finishes it. Its figures will do as they are.
 */
enum { MOST_ATTEMPTS = 100 };

static void read_figures(const struct live *live, uint64_t *figures)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        const uint64_t before = atomic_load(&live->sequence);
        for (size_t i = 0; i < LIVE_FIGURES; i++)
            figures[i] = atomic_load_explicit(&live->figures[i], memory_order_acquire);
        if (before % 2 == 0 && atomic_load(&live->sequence) == before)
            return;
        sched_yield();
    }
}

/* Attaches only for a moment, so that a watcher never keeps a dead process's segment. */
static bool look_at(int index, struct sighting *sighting)
{
    struct shmid_ds facts;
    const int segment = shmctl(index, SHM_STAT, &facts);
    if (segment < 0 || facts.shm_segsz != LIVE_SEGMENT_BYTES || facts.shm_perm.uid != geteuid() ||
        facts.shm_perm.cuid != geteuid() || !(facts.shm_perm.mode & SHM_DEST))
        return false;
    const struct live *live = shmat(segment, NULL, SHM_RDONLY);
    if ((intptr_t)live == -1)
        return false;
    const bool ours = atomic_load_explicit(&live->magic, memory_order_acquire) == LIVE_MAGIC;
    if (ours) {
        *sighting = (struct sighting){.segment = segment, .identity = live->identity};
        read_figures(live, sighting->figures);
        make_printable(sighting->identity.job, sizeof sighting->identity.job);
        make_printable(sighting->identity.program, sizeof sighting->identity.program);
    }
    shmdt(live);
    return ours;
}

static int in_order(const void *first, const void *second)
{
    const struct sighting *a = first, *b = second;
    const int by_job = strcmp(a->identity.job, b->identity.job);
    if (a->identity.role != b->identity.role)
        return a->identity.role > b->identity.role ? -1 : 1;
    if (by_job)
        return by_job;
    if (a->identity.rank != b->identity.rank)
        return a->identity.rank < b->identity.rank ? -1 : 1;
    return (a->segment > b->segment) - (a->segment < b->segment);
}

bool snapshot_take(struct snapshot *snapshot)
{
    struct shm_info totals;
    const int last = shmctl(0, SHM_INFO, (struct shmid_ds *)&totals);
    if (last < 0) {
        complain("cannot list the System V shared memory, where jobs publish their counters: %m");
        return false;
    }
    *snapshot = (struct snapshot){allocated(calloc((size_t)last + 1, sizeof(struct sighting))), 0};
    for (int index = 0; index <= last; index++)
        snapshot->count += look_at(index, &snapshot->sightings[snapshot->count]);
    qsort(snapshot->sightings, snapshot->count, sizeof(struct sighting), in_order);
    return true;
}

const struct sighting *snapshot_find(const struct snapshot *snapshot,
                                     const struct sighting *sighting)
{
    return bsearch(sighting, snapshot->sightings, snapshot->count, sizeof *sighting, in_order);
}
