/* Makes a team's window: each rank prepares its part, learns of the others, and maps what it can.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/rma/team_window.h"

static int check_options(const struct weir_window_options *options)
{
    if (options->flavor < WEIR_CREATED || options->flavor > WEIR_DYNAMIC)
        return FAIL(WEIR_EINVAL, "there is no flavor %u; pass an enum weir_flavor",
                    options->flavor);
    if (options->flags & ~(WEIR_NONCONTIGUOUS | WEIR_CLOSE_FENCES))
        return FAIL(WEIR_EINVAL, "a window does not take the flags %#x", options->flags);
    if (options->flavor != WEIR_CREATED && options->length > SIZE_MAX / 4)
        return FAIL(WEIR_ENOMEM, "no address space has %zu bytes for a window; ask for less",
                    options->length);
    return WEIR_OK;
}

/* All that could fail comes before the ranks meet, so that they can agree on it. */
static int prepare_members(struct weir_window *window, struct peer *const *peers, uint32_t ranks,
                           bool *has_neighbours)
{
    int status = window_reserve(window, ranks);
    if (!status && !(window->epochs.targets = calloc(2 * (size_t)ranks, sizeof(uint32_t))))
        status = FAIL(WEIR_ENOMEM, "out of memory for a window of %u ranks", ranks);
    for (uint32_t rank = 0; !status && rank < ranks; rank++) {
        struct member *member = &window->members[rank];
        status = member_enrol(window, member, peers[rank]);
        member->direct &= rank != window->rank;
        window->networked |= member->direct;
        *has_neighbours |= rank != window->rank && !member->direct;
        window->group += peers[rank]->identity;
    }
    if (!status)
        window->epochs.origins = window->epochs.targets + ranks;
    return status;
}

static enum arena_sharing sharing_for(const struct weir_window *window, uint32_t ranks,
                                      bool has_neighbours)
{
    if (window->flavor == WEIR_SHARED && ranks > 1)
        return ARENA_SHARED;
    return has_neighbours ? ARENA_SHARED_IF_POSSIBLE : ARENA_PRIVATE;
}

static size_t data_bytes(uint32_t flavor, size_t length)
{
    return flavor == WEIR_ALLOCATED ? round_up(length, CACHE_LINE) : 0;
}

/* One block holds what an allocated part has of data, and then the control block. */
static int prepare_memory(struct weir_window *window, size_t length, uint32_t ranks,
                          bool has_neighbours)
{
    const size_t data = data_bytes(window->flavor, length);
    const int status = arena_take(
        &window->region.rma->arenas, window->group, sharing_for(window, ranks, has_neighbours),
        data + sizeof(struct rma_control) + ranks * sizeof(struct rma_slot), &window->block);
    if (status)
        return status;
    window->control = (struct rma_control *)(window->block.memory + data);
    control_init(window->control, ranks);
    if (window->flavor == WEIR_ALLOCATED)
        window->region.base = window->block.memory;
    if (window->flavor == WEIR_DYNAMIC)
        window->region.attached = &window->members[window->rank].attached;
    else
        window->region.length = length;
    return WEIR_OK;
}

static uint32_t visitor_of(const struct worker *worker)
{
    const struct transport *local = worker->paths[PATH_LOCAL].transport;
    return local && local->is_shm ? local->ops->sharing->process(local) + 1 : 0;
}

int opening_begin(struct rma *rma, const struct weir_window_options *options,
                  struct peer *const *peers, uint32_t rank, uint32_t ranks,
                  struct weir_window **result, struct rma_part *part)
{
    const bool created = options->flavor == WEIR_CREATED;
    int status = check_options(options);
    if (status || (status = window_create(rma, created ? options->base : NULL,
                                          created ? options->length : 0, result)))
        return status;
    struct weir_window *window = *result;
    bool has_neighbours = false;
    window->flavor = (uint8_t)options->flavor;
    window->close_fences = options->flags & WEIR_CLOSE_FENCES;
    window->rank = rank;
    window->idle = options->idle;
    window->idle_context = options->context;
    window->visitor = visitor_of(rma->worker);
    window->epochs.serial = 1;
    if ((status = prepare_members(window, peers, ranks, &has_neighbours)) ||
        (status = prepare_memory(window, options->length, ranks, has_neighbours)))
        return status;
    *part = (struct rma_part){
        .key = window->region.key,
        .base = (uintptr_t)window->region.base,
        .length = window->region.length,
        .unit = options->unit && window->flavor != WEIR_DYNAMIC ? options->unit : 1,
        .location = arena_locate(&window->block),
        .job_rank = rma->job_rank,
        .flavor = window->flavor,
        .flags = (uint8_t)options->flags};
    return WEIR_OK;
}

int opening_verdict(const struct rma_part *parts, uint32_t rank, uint32_t ranks)
{
    int status = WEIR_OK;
    for (uint32_t other = 0; other < ranks && !status; other++)
        if ((status = parts[other].status) && !parts[rank].status)
            error_describe("rank %u of the team could not make its part of the window (%s); its "
                           "own error says why",
                           other, weir_strerror(status));
    for (uint32_t other = 0; other < ranks && !status; other++)
        if (parts[other].flavor != parts[0].flavor)
            status = FAIL(WEIR_EINVAL,
                          "ranks 0 and %u of the team ask for windows of different flavors; make "
                          "the same call on all",
                          other);
    return status;
}

static int map_block(struct member *member, const struct rma_location *location,
                     struct mapping **mapping, char **memory)
{
    struct rma_peer *state = member->peer->rma;
    const int status = mapping_acquire(&state->mappings, location, mapping, memory);
    if (status)
        error_describe("cannot map the window of %s: %s", member_name(member).text,
                       weir_last_error());
    return status;
}

/* A part that cannot be mapped is reached by messages, unless the window is a shared one. */
static int map_member(struct member *member, const struct rma_part *part)
{
    const struct weir_window *window = member->window;
    char *block;
    if (member->direct && window->flavor != WEIR_SHARED)
        return WEIR_OK;
    const int status = map_block(member, &part->location, &member->mapping, &block);
    if (status && window->flavor != WEIR_SHARED) {
        log_line(WEIR_LOG_INFO, "accesses will be slower: %s", weir_last_error());
        return WEIR_OK;
    }
    if (status)
        return status;
    member->control = (struct rma_control *)(block + data_bytes(window->flavor, part->length));
    member->reach = window->flavor == WEIR_ALLOCATED || window->flavor == WEIR_SHARED
                        ? REACH_MAPPED
                        : REACH_ATTACH;
    member->memory = member->reach == REACH_MAPPED ? (uintptr_t)block : part->base;
    return WEIR_OK;
}

int opening_join(struct weir_window *window, const struct rma_part *parts, uint32_t ranks)
{
    int status = WEIR_OK;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        struct member *member = &window->members[rank];
        member->key = parts[rank].key;
        member->base = parts[rank].base;
        member->length = parts[rank].length;
        member->unit = parts[rank].unit;
        member->job_rank = parts[rank].job_rank;
        if (rank != window->rank && !status)
            status = map_member(member, &parts[rank]);
    }
    struct member *own = &window->members[window->rank];
    own->control = window->control;
    own->reach = REACH_MAPPED;
    own->memory = (uintptr_t)window->region.base;
    window_assemble(window, ranks);
    return status;
}

/* What each part is rounded up to. */
static size_t spacing(const struct rma_part *parts, uint32_t ranks)
{
    for (uint32_t rank = 0; rank < ranks; rank++)
        if (!(parts[rank].flags & WEIR_NONCONTIGUOUS))
            return 1;
    return (size_t)getpagesize();
}

int opening_allocate_shared(struct weir_window *window, const struct rma_part *parts,
                            struct rma_part *part)
{
    if (window->rank)
        return WEIR_OK;
    const size_t step = spacing(parts, window->ranks);
    size_t total = 0;
    for (uint32_t rank = 0; rank < window->ranks && total <= SIZE_MAX / 2; rank++)
        total += round_up(parts[rank].length, step);
    const int status = arena_take(&window->region.rma->arenas, window->group,
                                  sharing_for(window, window->ranks, false), total, &window->whole);
    if (!status)
        part->location = arena_locate(&window->whole);
    return status;
}

int opening_map_shared(struct weir_window *window, const struct rma_part *parts)
{
    const size_t step = spacing(parts, window->ranks);
    char *memory = window->whole.memory;
    const int status = window->rank ? map_block(&window->members[0], &parts[0].location,
                                                &window->whole_mapping, &memory)
                                    : WEIR_OK;
    for (uint32_t rank = 0; !status && rank < window->ranks; rank++) {
        window->members[rank].memory = (uintptr_t)memory;
        if (rank == window->rank)
            window->region.base = memory;
        memory += round_up(parts[rank].length, step);
    }
    return status;
}
