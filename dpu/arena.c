#include "dpu/arena.h"

#include <errno.h>
#include <rte_eal.h>
#include <rte_errno.h>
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
    /* The EAL's own heap holds the hash tables and the shards' rings. */
    EAL_MEGABYTES = 64,
    EAL_BYTES_PER_ROUTE = 256,
    ALLOCATIONS_PER_ENDPOINT = 2,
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

static void *map_huge(size_t size)
{
    void *memory = mmap(NULL, round_up(size, HUGE_PAGE), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | HUGE_PAGE_FLAGS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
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

/* With --cores, lcore n gets the nth of them. Without, all float over the process's own set. */
static void map_lcores(const struct options *options, char *text, size_t capacity)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    FILE *map = fmemopen(text, capacity, "w");
    if (!map)
        return;
    if (options->core_count) {
        for (unsigned lcore = 0; lcore < options->core_count; lcore++)
            fprintf(map, "%s%u@%u", lcore ? "," : "", lcore, options->cores[lcore]);
    } else {
        fprintf(map, "(0-%u)@", (unsigned)options->lcores - 1);
        for (int core = 0, count = 0; core < CPU_SETSIZE; core++)
            if (CPU_ISSET(core, &allowed))
                fprintf(map, "%c%d", count++ ? ',' : '(', core);
        fputc(')', map);
    }
    fclose(map);
}

static int start_eal(const struct options *options)
{
    static char lcores[8 * CPU_SETSIZE], megabytes[24];
    map_lcores(options, lcores, sizeof lcores);
    snprintf(megabytes, sizeof megabytes, "%zu",
             EAL_MEGABYTES + (options_all_routes(options) * EAL_BYTES_PER_ROUTE >> 20));
    char *words[] = {"weir-dpu",       "--no-huge",   "--no-pci", "--no-shconf",
                     "--no-telemetry", "--log-level", "*:error",  "-m",
                     megabytes,        "--lcores",    lcores,     NULL};
    if (rte_eal_init(COUNT_OF(words) - 1, words) < 0)
        return FAIL(WEIR_ESYSTEM, "DPDK cannot start: %s; check --cores and `ulimit -v`",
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
    if (heap.is_huge || madvise(memory, extent->size, MADV_DONTNEED) != 0)
        memset(memory, 0, extent->size);
    memmove(extent, extent + 1, (size_t)(heap.used + --heap.count - extent) * sizeof *extent);
}
