/*
 * System V segments. Each is marked for removal at once, so it ends with its last user, however
 * that user ends. A process's pulse is a segment that nobody else attaches: it exists exactly as
 * long as the process does, which needs no file descriptor and holds across PID namespaces.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/transport/shm/internal.h"

/* Takes what shmat() gave. */
static void *adopt(void *memory, size_t bytes)
{
    if ((intptr_t)memory == -1)
        return NULL;
    /* A child must not keep its parent's pulse beating, nor a core dump fill in the holes. */
    madvise(memory, bytes, MADV_DONTFORK);
    madvise(memory, bytes, MADV_DONTDUMP);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

int segment_create(size_t bytes, int *id, void **memory)
{
    *id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | SHM_NORESERVE | 0600);
    if (*id < 0)
        return FAIL(
            errno == ENOMEM ? WEIR_ENOMEM : WEIR_ELIMIT,
            "cannot create %zu bytes of System V shared memory: %s; see `ipcs -l` and raise "
            "kernel.shmmni, kernel.shmmax or kernel.shmall",
            bytes, strerror(errno));
    /* A process that is killed between these three calls leaves an empty segment behind. */
    *memory = shmat(*id, NULL, 0);
    const int error = errno;
    shmctl(*id, IPC_RMID, NULL);
    *memory = adopt(*memory, bytes);
    if (!*memory)
        return FAIL(WEIR_ENOMEM, "cannot map %zu bytes of shared memory: %s; raise `ulimit -v`",
                    bytes, strerror(error));
    return WEIR_OK;
}

static int gone(void)
{
    return FAIL(WEIR_ECLOSED, "it had already ended, and left no sign of whether it closed first");
}

static int check(const struct shm_segment *segment, size_t bytes, uint64_t identity)
{
    if (segment->magic == SHM_MAGIC && segment->version != SHM_VERSION)
        return FAIL(WEIR_EVERSION,
                    "the peer's shared memory has layout version %u and ours has %d; run one "
                    "release of Weir on both sides",
                    segment->version, SHM_VERSION);
    if (segment->magic != SHM_MAGIC || segment->identity != identity || bytes < SHM_ANNEX_OFFSET ||
        bytes - SHM_ANNEX_OFFSET < segment->annex_bytes)
        return gone();
    return WEIR_OK;
}

static int attach(int id, uint64_t identity, struct shm_segment **segment)
{
    struct shmid_ds facts;
    *segment =
        shmctl(id, IPC_STAT, &facts) == 0 ? adopt(shmat(id, NULL, 0), facts.shm_segsz) : NULL;
    if (!*segment && errno == EACCES)
        return FAIL(WEIR_EUNREACHABLE, "the peer's shared memory belongs to another user; run both "
                                       "sides as one user");
    if (!*segment && errno == ENOMEM)
        return FAIL(
            WEIR_ENOMEM,
            "cannot map the peer's shared memory: %s; raise `ulimit -v` or vm.max_map_count",
            strerror(errno));
    if (!*segment && errno != EINVAL && errno != EIDRM)
        return FAIL(WEIR_ESYSTEM, "cannot map the peer's shared memory: %s", strerror(errno));
    if (!*segment)
        return gone();
    const int status = check(*segment, facts.shm_segsz, identity);
    if (status) {
        shmdt(*segment);
        *segment = NULL;
    }
    return status;
}

static size_t size_of(const struct shm_segment *segment)
{
    return SHM_ANNEX_OFFSET + segment->annex_bytes;
}

int segment_observe(int id, uint64_t identity, struct shm_segment **head)
{
    const int status = attach(id, identity, head);
    if (!status)
        munmap((char *)*head + SHM_HEAD_BYTES, size_of(*head) - SHM_HEAD_BYTES);
    return status;
}

int segment_fate(struct shm_segment *head)
{
    /* In this order, a peer that closes and exits is never taken for dead. */
    const bool alive = shm_pulse_beats((uint32_t)head->pulse);
    return atomic_load(&head->closed) ? WEIR_ECLOSED : alive ? WEIR_OK : WEIR_EPEER;
}

int fate_error(int status)
{
    if (status)
        error_describe("it %s", status == WEIR_ECLOSED ? CAUSE_CLOSED : CAUSE_DIED);
    return status;
}

int segment_join(int id, uint64_t identity, struct shm_segment **segment)
{
    int status = attach(id, identity, segment);
    if (status)
        return status;
    atomic_fetch_add(&(*segment)->users, 1);
    if ((status = segment_fate(*segment))) {
        segment_leave(*segment);
        *segment = NULL;
    }
    return fate_error(status);
}

/* Not before the last user: a peer still reads how its operations ended. Witnesses keep the head.
 */
void segment_leave(struct shm_segment *segment)
{
    if (atomic_fetch_sub(&segment->users, 1) == 1)
        madvise((char *)segment + SHM_HEAD_BYTES, size_of(segment) - SHM_HEAD_BYTES, MADV_REMOVE);
    shmdt(segment);
}

pid_t pulse_owner(int pulse)
{
    struct shmid_ds facts;
    return shmctl(pulse, IPC_STAT, &facts) == 0 ? facts.shm_cpid : 0;
}

bool shm_pulse_beats(uint32_t pulse)
{
    struct shmid_ds facts;
    return shmctl((int)pulse, IPC_STAT, &facts) == 0;
}

uint32_t shm_pulse(const struct transport *transport)
{
    return (uint32_t)((const struct shm_transport *)transport)->segment->pulse;
}

uint32_t shm_node(void)
{
    struct {
        char boot[64];
        uint64_t ipc_namespace;
    } name = {{0}, 0};
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, name.boot, sizeof name.boot) <= 0)
        gethostname(name.boot, sizeof name.boot);
    if (fd >= 0)
        close(fd);
    struct stat facts;
    if (stat("/proc/self/ns/ipc", &facts) == 0)
        name.ipc_namespace = facts.st_ino;

    uint32_t hash = 2166136261; /* FNV-1a */
    for (size_t i = 0; i < sizeof name; i++)
        hash = (hash ^ ((const uint8_t *)&name)[i]) * 16777619;
    return hash;
}
