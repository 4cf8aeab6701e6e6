#include "dpu/arena.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <rte_bus.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_malloc.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"

#define HUGE_PAGE ((size_t)2 << 20)

enum {
    HUGE_PAGE_FLAGS = MAP_HUGETLB | 21 << MAP_HUGE_SHIFT,
    EAL_MEGABYTES = 16, /* its own heap holds only its lists of tables and rings */
    FIRST_TABLE_BYTES = 4 << 20,
    ALLOCATIONS_PER_ENDPOINT = 2,
    LCORE_ENTRY_SIZE = 24,
    LCORE_MAP_SIZE = (2 * CPU_SETSIZE + 1) * LCORE_ENTRY_SIZE,
};

struct extent {
    size_t offset, size;
};

/* Not an rte_malloc heap, which writes to all its pages at once: most of a table is never used. */
static struct {
    char *base;
    size_t size;
    bool is_huge;
    struct extent *used; /* by offset */
    size_t count, capacity;
} heap;

/* DPDK's heap for hash tables, which doubles when they need more. */
static const char TABLES[] = "tables";
static size_t table_bytes;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for both */

/* A cgroup's limit on huge pages strikes only at the first touch, and then as SIGBUS. */
static bool can_be_touched(void *memory, size_t size)
{
#ifdef MADV_POPULATE_WRITE
    return madvise(memory, size, MADV_POPULATE_WRITE) == 0 || errno == EINVAL; /* an old kernel */
#else
    return memory && size;
#endif
}

static void *map_huge(size_t size)
{
    size = round_up(size, HUGE_PAGE);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | HUGE_PAGE_FLAGS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (can_be_touched(memory, size))
        return memory;
    munmap(memory, size);
    return NULL;
}

static void *map_plain(size_t size)
{
    void *memory = mmap(NULL, round_up(size, HUGE_PAGE), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED)
        return memory;
    error_describe("cannot map %zu MiB: %s; lower --memory", size >> 20, strerror(errno));
    return NULL;
}

void *arena_map(size_t size)
{
    void *memory = map_huge(size);
    return memory ? memory : map_plain(size);
}

void arena_unmap(void *memory, size_t size)
{
    if (memory)
        munmap(memory, round_up(size, HUGE_PAGE));
}

static bool add_table_memory(size_t least)
{
    const size_t size = round_up(larger(least, larger(table_bytes, FIRST_TABLE_BYTES)), HUGE_PAGE);
    char *memory = map_plain(size + HUGE_PAGE);
    if (!memory)
        return false;
    char *aligned = memory + (round_up((uintptr_t)memory, HUGE_PAGE) - (uintptr_t)memory);
    if (rte_malloc_heap_memory_add(TABLES, aligned, size, NULL, 0, HUGE_PAGE)) {
        arena_unmap(memory, size + HUGE_PAGE);
        return false;
    }
    table_bytes += size;
    return true;
}

/* It makes room first, since DPDK would log a failure. */
struct rte_hash *arena_hash(struct rte_hash_parameters parameters, size_t bytes)
{
    struct rte_malloc_socket_stats room;
    const size_t least = bytes + FIRST_TABLE_BYTES / 64;
    pthread_mutex_lock(&lock);
    parameters.socket_id = rte_malloc_heap_get_socket(TABLES);
    const bool fits = !rte_malloc_get_socket_stats(parameters.socket_id, &room) &&
                      (room.greatest_free_size >= least || add_table_memory(least));
    struct rte_hash *hash = fits ? rte_hash_create(&parameters) : NULL;
    pthread_mutex_unlock(&lock);
    return hash;
}

void arena_free_hash(struct rte_hash *hash)
{
    pthread_mutex_lock(&lock);
    rte_hash_free(hash);
    pthread_mutex_unlock(&lock);
}

/* DPDK would abort. A core may lie outside the process's present set, but not outside its cgroup's.
 */
static int check_cores(const struct options *options, const cpu_set_t *present)
{
    for (unsigned i = 0; i < options->core_count; i++) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(options->cores[i], &one);
        if (sched_setaffinity(0, sizeof one, &one) ||
            sched_setaffinity(0, sizeof *present, present))
            return FAIL(WEIR_EINVAL,
                        "--cores: core %u is absent, offline or outside this process's cpuset; "
                        "name others",
                        options->cores[i]);
    }
    return WEIR_OK;
}

/*
 * The main thread is DPDK's lcore 0, and floats over the process's own set. With --cores, each
 * other lcore gets one of them. Without, those float too.
 */
static int map_lcores(const struct options *options, char text[LCORE_MAP_SIZE])
{
    cpu_set_t present;
    if (sched_getaffinity(0, sizeof present, &present))
        return FAIL(WEIR_ESYSTEM, "cannot list this process's cores: %s; it handles up to %d",
                    strerror(errno), CPU_SETSIZE);
    char *end = text;
    for (unsigned lcore = 0; lcore < options->core_count; lcore++)
        end += snprintf(end, LCORE_ENTRY_SIZE, "%u@%u,", lcore + 1, options->cores[lcore]);
    end += snprintf(end, LCORE_ENTRY_SIZE, "(0-%u)@(",
                    options->core_count ? 0 : (unsigned)options->lcores);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &present))
            end += snprintf(end, LCORE_ENTRY_SIZE, "%d,", core);
    end[-1] = ')';
    return check_cores(options, &present);
}

/*
 * The bus is a plug-in, and to name one that DPDK lacks is an error. So this loads it first, to
 * see. It lies beside the EAL, with the same version.
 */
static bool load_auxiliary_bus(void)
{
    static const char EAL[] = "librte_eal";
    char path[PATH_MAX];
    Dl_info eal;
    const char *name =
        dladdr(dlsym(RTLD_DEFAULT, "rte_eal_init"), &eal) ? strrchr(eal.dli_fname, '/') : NULL;
    if (name && strncmp(++name, EAL, strlen(EAL)) == 0) {
        snprintf(path, sizeof path, "%.*slibrte_bus_auxiliary%s", (int)(name - eal.dli_fname),
                 eal.dli_fname, name + strlen(EAL));
        dlopen(path, RTLD_NOW);
    }
    return rte_bus_find_by_name("auxiliary");
}

/*
 * DPDK's mlx5 driver turns on libibverbs' protection against fork as it is loaded, in a mode that
 * reads all of /proc/self/smaps for each queue and registration. The daemon never forks. Once this
 * has been called, libibverbs takes it to be too late for that protection.
 */
static void forgo_fork_protection(void)
{
    int (*exclude)(void *base, size_t size);
    *(void **)&exclude = dlsym(RTLD_DEFAULT, "ibv_dontfork_range");
    if (exclude)
        exclude(NULL, 0);
}

/* A BlueField's sub-functions are on the auxiliary bus, where --no-pci keeps no driver off them. */
static int start_eal(const struct options *options)
{
    static char lcores[LCORE_MAP_SIZE], megabytes[24];
    const int status = map_lcores(options, lcores);
    if (status)
        return status;
    snprintf(megabytes, sizeof megabytes, "%d", EAL_MEGABYTES);
    char *words[] = {"weir-dpu",    "--no-huge", "--no-pci",   "--no-shconf", "--no-telemetry",
                     "--log-level", "*:error",   "-m",         megabytes,     "--lcores",
                     lcores,        "-a",        "auxiliary:", NULL};
    const int count = (int)COUNT_OF(words) - (load_auxiliary_bus() ? 1 : 3);
    words[count] = NULL;
    forgo_fork_protection();
    if (rte_eal_init(count, words) < 0 || rte_malloc_heap_create(TABLES))
        return FAIL(WEIR_ESYSTEM, "DPDK cannot start: %s; check `ulimit -v` and `ulimit -n`",
                    rte_strerror(rte_errno));
    return WEIR_OK;
}

int arena_start(const struct options *options)
{
    heap.size = options->memory;
    heap.capacity = ALLOCATIONS_PER_ENDPOINT * options->endpoints;
    heap.is_huge = (heap.base = map_huge(heap.size)) != NULL;
    if ((!heap.base && !(heap.base = map_plain(heap.size))) ||
        !(heap.used = map_plain((heap.capacity + 1) * sizeof *heap.used)))
        return WEIR_ENOMEM;
    return start_eal(options);
}

bool arena_is_huge(void)
{
    return heap.is_huge;
}

static void *allocate(size_t size)
{
    size_t place = 0, offset = 0;
    size = round_up(size, (size_t)getpagesize());
    for (; place < heap.count && heap.used[place].offset - offset < size; place++)
        offset = heap.used[place].offset + heap.used[place].size;
    if (heap.count == heap.capacity || size > heap.size - offset)
        return NULL;
    memmove(&heap.used[place + 1], &heap.used[place], (heap.count++ - place) * sizeof *heap.used);
    heap.used[place] = (struct extent){offset, size};
    return heap.base + offset;
}

void *arena_allocate(size_t size)
{
    pthread_mutex_lock(&lock);
    void *memory = allocate(size);
    pthread_mutex_unlock(&lock);
    return memory;
}

void arena_free(void *memory)
{
    pthread_mutex_lock(&lock);
    struct extent *extent = heap.used;
    while (heap.base + extent->offset != memory)
        extent++;
    ASSERT(extent < heap.used + heap.count);
    if (heap.is_huge || madvise(memory, extent->size, MADV_DONTNEED) != 0)
        memset(memory, 0, extent->size);
    memmove(extent, extent + 1, (size_t)(heap.used + --heap.count - extent) * sizeof *extent);
    pthread_mutex_unlock(&lock);
}
