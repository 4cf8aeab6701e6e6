#include "dpu/arena.h"

#include <errno.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_hash.h>
#include <rte_jhash.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/random.h"

#define HUGE_PAGE ((size_t)2 << 20)

enum {
    HUGE_PAGE_FLAGS = MAP_HUGETLB | 21 << MAP_HUGE_SHIFT,
    /* The EAL's own heap holds the hash tables and the shards' rings. */
    EAL_MEGABYTES = 64,
    EAL_BYTES_PER_ROUTE = 256,
    ALLOCATIONS_PER_ENDPOINT = 2,
    LCORE_ENTRY_SIZE = 24,
    LCORE_MAP_SIZE = (CPU_SETSIZE + 1) * LCORE_ENTRY_SIZE,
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
    error_describe("cannot map %zu MiB: %s; lower --memory or --clients", size >> 20,
                   strerror(errno));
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

/* In huge pages this must fail: some kernels would round an aligned range up to a whole one. */
void arena_discard(void *memory, size_t size)
{
    const size_t page = (size_t)getpagesize();
    size_t lead = round_up((uintptr_t)memory, page) - (uintptr_t)memory;
    if (((uintptr_t)memory + lead) % HUGE_PAGE == 0)
        lead += page;
    if (size >= lead + page)
        madvise((char *)memory + lead, (size - lead) & ~(page - 1), MADV_DONTNEED);
}

struct rte_hash *arena_hash(const char *name, size_t entries, uint32_t key_size)
{
    static unsigned made; /* names are global, and a process may hold several services */
    char unique[RTE_HASH_NAMESIZE];
    snprintf(unique, sizeof unique, "weir-%u", made++);
    const struct rte_hash_parameters parameters = {
        .name = unique,
        .entries = (uint32_t)larger(entries, 64),
        .key_len = key_size,
        .hash_func = rte_jhash,
        .hash_func_init_val = (uint32_t)random_word(), /* clients choose the keys */
        .socket_id = SOCKET_ID_ANY,
        .extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE,
    };
    struct rte_hash *hash = rte_hash_create(&parameters);
    if (!hash)
        error_describe("cannot make a table for %zu %s: %s; lower --clients", entries, name,
                       rte_strerror(rte_errno));
    return hash;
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

/* With --cores, lcore n gets the nth of them. Without, all float over the process's own set. */
static int map_lcores(const struct options *options, char text[LCORE_MAP_SIZE])
{
    cpu_set_t present;
    if (sched_getaffinity(0, sizeof present, &present))
        return FAIL(WEIR_ESYSTEM, "cannot list this process's cores: %s; it handles up to %d",
                    strerror(errno), CPU_SETSIZE);
    char *end = text;
    for (unsigned lcore = 0; lcore < options->core_count; lcore++)
        end += snprintf(end, LCORE_ENTRY_SIZE, "%s%u@%u", lcore ? "," : "", lcore,
                        options->cores[lcore]);
    if (options->core_count)
        return check_cores(options, &present);
    end += snprintf(end, LCORE_ENTRY_SIZE, "(0-%u)@(", (unsigned)options->lcores - 1);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &present))
            end += snprintf(end, LCORE_ENTRY_SIZE, "%d,", core);
    end[-1] = ')';
    return WEIR_OK;
}

static int start_eal(const struct options *options)
{
    static char lcores[LCORE_MAP_SIZE], megabytes[24];
    const int status = map_lcores(options, lcores);
    if (status)
        return status;
    snprintf(megabytes, sizeof megabytes, "%zu",
             EAL_MEGABYTES + (options_all_routes(options) * EAL_BYTES_PER_ROUTE >> 20));
    char *words[] = {"weir-dpu",       "--no-huge",   "--no-pci", "--no-shconf",
                     "--no-telemetry", "--log-level", "*:error",  "-m",
                     megabytes,        "--lcores",    lcores,     NULL};
    if (rte_eal_init(COUNT_OF(words) - 1, words) < 0)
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

void *arena_allocate(size_t size)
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

void arena_free(void *memory)
{
    struct extent *extent = heap.used;
    while (heap.base + extent->offset != memory)
        extent++;
    ASSERT(extent < heap.used + heap.count);
    if (heap.is_huge || madvise(memory, extent->size, MADV_DONTNEED) != 0)
        memset(memory, 0, extent->size);
    memmove(extent, extent + 1, (size_t)(heap.used + --heap.count - extent) * sizeof *extent);
}
