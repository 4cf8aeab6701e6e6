#include "host/rma/arena.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/base/random.h"

enum {
    LEAST_ARENA = 1 << 20,
    LARGEST_COMMON_ARENA = 64 << 20,
    /* Clearing more than this would cost a window that is hardly used more than new pages do. */
    LARGEST_REUSED = 8 << 20,
    MOST_IDLE = 4, /* arenas of ours, and mappings of each peer's */
};

struct arena {
    struct ring link; /* from the least recently used */
    struct ring blocks;
    uint64_t group;
    int segment; /* or NO_SEGMENT */
    bool closed; /* to further blocks */
    char *memory;
    size_t size, free;
    size_t clean_from; /* no block has ever reached this far */
};

struct mapping {
    struct ring link; /* likewise */
    struct rma_arena_header *header;
    uint64_t cookie;
    size_t size;
    uint32_t users;
};

static size_t page_size(void)
{
    return (size_t)getpagesize();
}

static struct rma_arena_header *header_of(const struct arena *arena)
{
    return (struct rma_arena_header *)arena->memory;
}

/* It is marked for removal at once, and so ends with its last user. */
static char *map_segment(size_t size, int *segment)
{
    if ((*segment = shmget(IPC_PRIVATE, size, IPC_CREAT | 0600)) < 0)
        return MAP_FAILED;
    char *memory = shmat(*segment, NULL, 0);
    const int error = errno;
    shmctl(*segment, IPC_RMID, NULL);
    errno = error;
    return memory;
}

static int map_arena(struct arena *arena, enum arena_sharing sharing)
{
    if (sharing != ARENA_PRIVATE &&
        (arena->memory = map_segment(arena->size, &arena->segment)) != MAP_FAILED)
        return WEIR_OK;
    if (sharing == ARENA_SHARED)
        return FAIL(WEIR_ENOMEM,
                    "cannot create %zu bytes of System V shared memory: %s; ask for less, or raise "
                    "`ulimit -v` and the limits in `ipcs -l`",
                    arena->size, strerror(errno));
    if (sharing != ARENA_PRIVATE)
        log_line(WEIR_LOG_INFO, "a window gets no shared memory (%s), so its accesses are slower",
                 strerror(errno));
    arena->segment = NO_SEGMENT;
    arena->memory =
        mmap(NULL, arena->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena->memory == MAP_FAILED)
        return FAIL(WEIR_ENOMEM,
                    "cannot allocate a window of %zu bytes: %s; ask for less, or raise `ulimit -v`",
                    arena->size, strerror(errno));
    return WEIR_OK;
}

static int arena_create(struct ring *arenas, uint64_t group, enum arena_sharing sharing,
                        size_t size, struct arena **result)
{
    struct arena *arena = malloc(sizeof *arena);
    if (!arena)
        return FAIL(WEIR_ENOMEM, "out of memory for a window");
    *arena = (struct arena){.group = group, .size = size, .free = size - sizeof *header_of(arena)};
    const int status = map_arena(arena, sharing);
    if (status) {
        free(arena);
        return status;
    }
    header_of(arena)->cookie = random_word() | 1;
    ring_init(&arena->blocks);
    ring_append(arenas, &arena->link);
    *result = arena;
    return WEIR_OK;
}

static void arena_destroy(struct arena *arena)
{
    ASSERT(ring_is_empty(&arena->blocks));
    atomic_store_explicit(&header_of(arena)->retired, true, memory_order_relaxed);
    munmap(arena->memory, arena->size);
    ring_remove(&arena->link);
    free(arena);
}

/* Looks at the gaps from the last one down, so that a row of new windows costs no search. */
static bool fit(struct arena *arena, size_t size, struct arena_block *block)
{
    const size_t alignment = size < page_size() ? CACHE_LINE : page_size();
    size_t end = arena->size;
    for (struct ring *link = arena->blocks.previous; arena->free >= size; link = link->previous) {
        const struct arena_block *before = (struct arena_block *)link;
        const bool first = link == &arena->blocks;
        const size_t start =
            round_up(!first ? (size_t)(before->memory - arena->memory) + before->size
                            : sizeof *header_of(arena),
                     alignment);
        if (start + size <= end) {
            *block = (struct arena_block){.arena = arena, arena->memory + start, size};
            ring_append(link->next, &block->link);
            if (start < arena->clean_from)
                memset(block->memory, 0, smaller(size, arena->clean_from - start));
            arena->clean_from = larger(arena->clean_from, start + size);
            arena->free -= size;
            return true;
        }
        if (first)
            break;
        end = (size_t)(before->memory - arena->memory);
    }
    return false;
}

int arena_take(struct ring *arenas, uint64_t group, enum arena_sharing sharing, size_t size,
               struct arena_block *block)
{
    if (size > SIZE_MAX / 4)
        return FAIL(WEIR_ENOMEM, "no address space has %zu bytes for a window; ask for less", size);
    size = round_up(larger(size, 1), CACHE_LINE);
    const bool alone = size > LARGEST_REUSED;
    size_t in_use = 0;
    struct arena *arena = NULL;
    for (struct ring *link = arenas->previous; !alone && link != arenas; link = link->previous) {
        arena = (struct arena *)link;
        if (arena->group != group || arena->closed ||
            (sharing == ARENA_SHARED && arena->segment == NO_SEGMENT))
            continue;
        if (fit(arena, size, block))
            return WEIR_OK;
        in_use += arena->size - arena->free;
    }
    /* A node has only some thousands of segments, so arenas grow with their group's windows. */
    const size_t wanted = larger(size + page_size(), smaller(in_use, LARGEST_COMMON_ARENA));
    const int status = arena_create(arenas, group, sharing, round_up(wanted, LEAST_ARENA), &arena);
    if (status)
        return status;
    arena->closed = alone;
    fit(arena, size, block);
    ASSERT(block->arena == arena);
    return WEIR_OK;
}

static bool is_worth_keeping(size_t size)
{
    return size <= LARGEST_REUSED + LEAST_ARENA;
}

void arena_give_back(struct ring *arenas, struct arena_block *block, bool still_in_use)
{
    struct arena *arena = block->arena;
    if (!arena)
        return;
    ring_remove(&block->link);
    arena->free += block->size;
    arena->closed |= still_in_use;
    *block = (struct arena_block){0};
    ring_move_to_end(arenas, &arena->link);
    if (!ring_is_empty(&arena->blocks))
        return;
    if (arena->closed || !is_worth_keeping(arena->size))
        arena_destroy(arena);
    unsigned idle = 0;
    for (struct ring *link = arenas->previous, *older; link != arenas; link = older) {
        older = link->previous;
        if (ring_is_empty(&((struct arena *)link)->blocks) && ++idle > MOST_IDLE)
            arena_destroy((struct arena *)link);
    }
}

struct rma_location arena_locate(const struct arena_block *block)
{
    const struct arena *arena = block->arena;
    return (struct rma_location){.cookie = header_of(arena)->cookie,
                                 .offset = (uint64_t)(block->memory - arena->memory),
                                 .segment = arena->segment};
}

void arenas_destroy(struct ring *arenas)
{
    for (struct ring *link = arenas->next, *next; link != arenas; link = next) {
        next = link->next;
        arena_destroy((struct arena *)link);
    }
}

static int not_of_this_node(void)
{
    return FAIL(WEIR_EUNREACHABLE, "it has no shared memory that this process can see; give a "
                                   "shared window only to the ranks of one node and IPC namespace");
}

static int mapping_create(struct ring *mappings, const struct rma_location *location,
                          struct mapping **result)
{
    struct shmid_ds facts;
    if (location->segment == NO_SEGMENT || shmctl(location->segment, IPC_STAT, &facts) != 0 ||
        facts.shm_segsz <= location->offset)
        return not_of_this_node();
    struct mapping *mapping = malloc(sizeof *mapping);
    struct rma_arena_header *header = mapping ? shmat(location->segment, NULL, 0) : MAP_FAILED;
    if (header == MAP_FAILED) {
        free(mapping);
        return FAIL(WEIR_ENOMEM, "cannot map %zu bytes: %s; raise `ulimit -v` or vm.max_map_count",
                    (size_t)facts.shm_segsz, strerror(errno));
    }
    if (header->cookie != location->cookie) {
        shmdt(header);
        free(mapping);
        return not_of_this_node();
    }
    *mapping =
        (struct mapping){.header = header, .cookie = location->cookie, .size = facts.shm_segsz};
    ring_append(mappings, &mapping->link);
    *result = mapping;
    return WEIR_OK;
}

static void mapping_destroy(struct mapping *mapping)
{
    ASSERT(!mapping->users);
    munmap(mapping->header, mapping->size);
    ring_remove(&mapping->link);
    free(mapping);
}

int mapping_acquire(struct ring *mappings, const struct rma_location *location,
                    struct mapping **mapping, char **memory)
{
    struct ring *link = mappings->previous;
    while (link != mappings && ((struct mapping *)link)->cookie != location->cookie)
        link = link->previous;
    if (link != mappings) {
        *mapping = (struct mapping *)link;
    } else {
        const int status = mapping_create(mappings, location, mapping);
        if (status)
            return status;
    }
    (*mapping)->users++;
    *memory = (char *)(*mapping)->header + location->offset;
    return WEIR_OK;
}

void mapping_release(struct ring *mappings, struct mapping *mapping)
{
    if (!mapping || --mapping->users)
        return;
    ring_move_to_end(mappings, &mapping->link);
    unsigned idle = 0;
    for (struct ring *link = mappings->previous, *older; link != mappings; link = older) {
        older = link->previous;
        mapping = (struct mapping *)link;
        if (!mapping->users &&
            (atomic_load_explicit(&mapping->header->retired, memory_order_relaxed) ||
             !is_worth_keeping(mapping->size) || ++idle > MOST_IDLE))
            mapping_destroy(mapping);
    }
}

void mappings_destroy(struct ring *mappings)
{
    for (struct ring *link = mappings->next, *next; link != mappings; link = next) {
        next = link->next;
        mapping_destroy((struct mapping *)link);
    }
}
