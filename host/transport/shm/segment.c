/*
 * System V segments. Each is marked for removal at once, so it ends with its last user, however
 * that user ends. Nobody else attaches a process's liveness segment: it exists exactly as
 * long as the process does, which needs no file descriptor and holds across PID namespaces.
 *
 * A segment can only be attached whole, so all but the part that is wanted is unmapped at once.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/transport/shm/internal.h"

/* Keeps a part of what shmat() gave. */
static void *keep(char *memory, size_t total, size_t offset, size_t bytes)
{
    ASSERT(offset % SHM_STRIDE == 0 && offset + bytes <= total);
    const size_t end = round_up(offset + bytes, SHM_STRIDE);
    if (offset)
        munmap(memory, offset);
    if (end < total)
        munmap(memory + end, total - end);
    memory += offset;
    /* A child must not keep its parent's liveness segment, nor a core dump fill in the holes. */
    madvise(memory, bytes, MADV_DONTFORK);
    madvise(memory, bytes, MADV_DONTDUMP);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

static void *map_part(int id, size_t total, size_t offset, size_t bytes)
{
    void *memory = shmat(id, NULL, 0);
    return (intptr_t)memory == -1 ? NULL : keep(memory, total, offset, bytes);
}

static size_t size_of(const struct shm_segment *segment)
{
    return SHM_EXPORTED_OFFSET + segment->exported_bytes;
}

void *segment_map(const struct shm_segment *segment, size_t offset, size_t bytes)
{
    return map_part(segment->id, size_of(segment), offset, bytes);
}

int map_error(const char *what)
{
    if (errno == EACCES)
        return FAIL(WEIR_EUNREACHABLE, "%s belongs to another user; run both sides as one user",
                    what);
    if (errno == ENOMEM)
        return FAIL(WEIR_ENOMEM,
                    "cannot map %s, which takes %d MiB of address space for a moment: %s; raise "
                    "`ulimit -v` or vm.max_map_count",
                    what, (SHM_EXPORTED_OFFSET >> 20) + 1, strerror(errno));
    return FAIL(WEIR_ESYSTEM, "cannot map %s: %s", what, strerror(errno));
}

static int create(size_t total, size_t kept, int *id, void **memory)
{
    *id = shmget(IPC_PRIVATE, total, IPC_CREAT | SHM_NORESERVE | 0600);
    if (*id < 0)
        return FAIL(
            errno == ENOMEM ? WEIR_ENOMEM : WEIR_ELIMIT,
            "cannot create %zu bytes of System V shared memory: %s; see `ipcs -l` and raise "
            "kernel.shmmni, kernel.shmmax or kernel.shmall",
            total, strerror(errno));
    /* A process that is killed between these three calls leaves an empty segment behind. */
    void *whole = shmat(*id, NULL, 0);
    const int error = errno;
    shmctl(*id, IPC_RMID, NULL);
    errno = error;
    if ((intptr_t)whole == -1)
        return map_error("this endpoint's shared memory");
    *memory = keep(whole, total, 0, kept);
    return WEIR_OK;
}

int liveness_create(int *id, void **memory)
{
    return create(1, 1, id, memory);
}

int segment_create(size_t exported_bytes, struct shm_segment **result)
{
    int id;
    void *memory = NULL;
    const int status =
        create(SHM_EXPORTED_OFFSET + exported_bytes, SHM_CHANNELS_OFFSET, &id, &memory);
    if (!memory)
        return status;
    struct shm_segment *segment = *result = memory;
    segment->magic = SHM_MAGIC;
    segment->version = SHM_VERSION;
    segment->id = id;
    segment->exported_bytes = exported_bytes;
    segment->users = 1;
    return WEIR_OK;
}

static bool does_not_exist(void)
{
    return errno == EINVAL || errno == EIDRM;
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
    if (segment->magic != SHM_MAGIC || segment->identity != identity ||
        bytes < SHM_EXPORTED_OFFSET || bytes - SHM_EXPORTED_OFFSET < segment->exported_bytes)
        return gone();
    return WEIR_OK;
}

static int attach(int id, uint64_t identity, size_t kept, struct shm_segment **segment)
{
    struct shmid_ds facts;
    *segment = NULL;
    if (shmctl(id, IPC_STAT, &facts) == 0) {
        kept = smaller(kept, facts.shm_segsz);
        *segment = map_part(id, facts.shm_segsz, 0, kept);
    }
    if (!*segment)
        return does_not_exist() ? gone() : map_error("the peer's shared memory");
    const int status = check(*segment, facts.shm_segsz, identity);
    if (status) {
        munmap(*segment, kept);
        *segment = NULL;
    }
    return status;
}

int segment_observe(int id, uint64_t identity, struct shm_segment **header)
{
    return attach(id, identity, SHM_HEADER_BYTES, header);
}

int segment_fate(struct shm_segment *header)
{
    /* In this order, a peer that closes and exits is never taken for dead. */
    const bool alive = shm_process_lives((uint32_t)header->liveness);
    return atomic_load(&header->closed) ? WEIR_ECLOSED : alive ? WEIR_OK : WEIR_EPEER;
}

int fate_error(int status)
{
    if (status)
        error_describe("it %s", status == WEIR_ECLOSED ? CAUSE_CLOSED : CAUSE_DIED);
    return status;
}

int segment_join(int id, uint64_t identity, struct shm_segment **segment)
{
    int status = attach(id, identity, SHM_CHANNELS_OFFSET, segment);
    if (!*segment)
        return status;
    atomic_fetch_add(&(*segment)->users, 1);
    if ((status = segment_fate(*segment))) {
        segment_leave(*segment);
        *segment = NULL;
    }
    return fate_error(status);
}

/* Not before the last user: a peer still reads how its operations ended. Witnesses keep the header.
 */
void segment_leave(struct shm_segment *segment)
{
    const size_t bytes = size_of(segment) - SHM_HEADER_BYTES;
    void *rest = atomic_fetch_sub(&segment->users, 1) == 1
                     ? segment_map(segment, SHM_HEADER_BYTES, bytes)
                     : NULL;
    if (rest) {
        madvise(rest, bytes, MADV_REMOVE);
        munmap(rest, bytes);
    }
    munmap(segment, SHM_CHANNELS_OFFSET);
}

pid_t liveness_owner(int liveness)
{
    struct shmid_ds facts;
    return shmctl(liveness, IPC_STAT, &facts) == 0 ? facts.shm_cpid : 0;
}

bool shm_process_lives(uint32_t liveness)
{
    struct shmid_ds facts;
    return shmctl((int)liveness, IPC_STAT, &facts) == 0 || !does_not_exist();
}

uint32_t shm_process(const struct transport *transport)
{
    return (uint32_t)((const struct shm_transport *)transport)->segment->liveness;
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
