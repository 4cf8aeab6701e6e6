/* A window's life: making it, joining its group, and retiring it. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "host/rma/window.h"

/* It reads the environment, so it is not for the service thread. */
static void identify(struct rma *rma)
{
    struct job job;
    job_identify(&job);
    rma->job_rank = job.self.rank;
    rma->identified = true;
}

int window_create(struct rma *rma, void *base, size_t length, struct weir_window **result)
{
    struct weir_window *window = calloc(1, sizeof *window);
    if (!window)
        return FAIL(WEIR_ENOMEM, "out of memory for a window");
    const int status =
        region_open(rma, &window->region, base, length, WEIR_READABLE | WEIR_WRITABLE);
    if (status) {
        free(window);
        return status;
    }
    window->region.window = window;
    window->epoch = FIRST_EPOCH;
    ring_init(&window->polled);
    ring_init(&window->askers);
    ring_init(&window->unsettled);
    if (!rma->identified)
        identify(rma);
    *result = window;
    return WEIR_OK;
}

int window_allocate(struct rma *rma, size_t length, struct weir_window **window)
{
    if (!length)
        return window_create(rma, NULL, 0, window);
    void *base = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return FAIL(WEIR_ENOMEM,
                    "cannot allocate a window of %zu bytes: %s; ask for less, or raise `ulimit -v`",
                    length, strerror(errno));
    const int status = window_create(rma, base, length, window);
    if (status)
        munmap(base, length);
    else
        (*window)->allocated = true;
    return status;
}

void window_describe(const struct weir_window *window, void *bytes)
{
    struct rma_descriptor descriptor = {.key = window->region.key,
                                        .base = (uintptr_t)window->region.base,
                                        .length = window->region.length,
                                        .job_rank = window->region.rma->job_rank};
    address_pack(&window_transfer(window)->address, descriptor.address);
    memcpy(bytes, &descriptor, sizeof descriptor);
}

int member_enrol(struct weir_window *window, struct member *member, struct peer *peer)
{
    const struct address *mine = &window_transfer(window)->address, theirs = peer_address(peer);
    member->peer = peer;
    member->window = window;
    member->direct =
        !mine->has_path[PATH_LOCAL] || !theirs.has_path[PATH_LOCAL] || mine->node != theirs.node;
    if (!rma_peer_of(window->region.rma, peer))
        return FAIL(WEIR_ENOMEM, "out of memory for a rank of a window");
    return WEIR_OK;
}

static int enrol(struct weir_window *window, struct member *member, const void *bytes)
{
    struct worker *worker = window_transfer(window);
    struct rma_descriptor descriptor;
    struct address theirs;
    memcpy(&descriptor, bytes, sizeof descriptor);
    if (!descriptor.key || address_unpack(descriptor.address, &theirs) == WEIR_EINVAL)
        return FAIL(WEIR_EINVAL, "descriptor %td is not what weir_window_describe() gives",
                    member - window->members);
    const int status = peer_add(worker, descriptor.address, &member->peer);
    member->job_rank = descriptor.job_rank;
    member->key = descriptor.key;
    member->base = descriptor.base;
    member->length = descriptor.length;
    return status ? status : member_enrol(window, member, member->peer);
}

/* If any two ranks are on different nodes, every rank has a direct member: all agree. */
static int enrol_all(struct weir_window *window, const char *descriptors, uint32_t ranks)
{
    uint32_t own = 0;
    window->networked = false;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        struct member *member = &window->members[rank];
        const int status = enrol(window, member, descriptors + (size_t)rank * WEIR_DESCRIPTOR_SIZE);
        if (status)
            return status;
        if (member->peer->identity == window_transfer(window)->address.identity &&
            member->key == window->region.key) {
            window->rank = rank;
            member->direct = false;
            own++;
        }
        window->networked |= member->direct;
    }
    if (own != 1)
        return FAIL(WEIR_EINVAL, "the descriptors must hold this window's own once, not %u times",
                    own);
    return WEIR_OK;
}

static void free_group(struct weir_window *window)
{
    free(window->members);
    free(window->written);
    free(window->fence.tallies);
    window->members = NULL;
    window->written = window->fence.tallies = NULL;
}

int window_reserve(struct weir_window *window, uint32_t ranks)
{
    window->members = calloc(ranks, sizeof *window->members);
    window->written = calloc(ranks, sizeof *window->written);
    window->fence.tallies = calloc(ranks, sizeof *window->fence.tallies);
    if (!window->members || !window->written || !window->fence.tallies)
        return FAIL(WEIR_ENOMEM, "out of memory for a window of %u ranks", ranks);
    return WEIR_OK;
}

void window_assemble(struct weir_window *window, uint32_t ranks)
{
    for (uint32_t rank = 0; rank < ranks; rank++) {
        struct rma_peer *state = window->members[rank].peer->rma;
        ring_append(&state->memberships, &window->members[rank].link);
    }
    window->ranks = ranks;
    window->held_outdated = true;
}

int window_join(struct weir_window *window, const void *descriptors, uint32_t ranks)
{
    if (window->ranks)
        return FAIL(WEIR_EINVAL, "the window has joined a group already");
    if (!descriptors || !ranks || ranks > INT32_MAX)
        return FAIL(WEIR_EINVAL, "weir_window_join() needs the descriptors of one rank or more");
    int status = window_reserve(window, ranks);
    if (status || (status = enrol_all(window, descriptors, ranks)))
        free_group(window);
    else
        window_assemble(window, ranks);
    return status;
}

/* An operation on a dead key would end its connection, so each rank that may have one is told. */
static void recall_keys(struct weir_window *window)
{
    for (uint32_t rank = 0; window->key_holders && rank < window->ranks; rank++) {
        const struct member *member = &window->members[rank];
        const union rma_header header = member_header(member, RMA_RETIRE);
        if (member->has_terms)
            channel_post(member->peer, &header, &rank, sizeof rank);
    }
}

/* A rank that holds keys answers or ends. However long it takes, they stay valid until then. */
bool window_retire(struct weir_window *window)
{
    if (!window->departing) {
        window->departing = true;
        window->region.waiting_since = 0;
        window_depart(window);
    }
    if (window->pending)
        return false;
    if (!window->region.retired) {
        window->region.retired = window->held_outdated = true;
        recall_keys(window);
    }
    return !window->region.moving && !window->key_holders;
}

static void release_mapping(const struct member *member, struct mapping *mapping)
{
    mapping_release(&((struct rma_peer *)member->peer->rma)->mappings, mapping);
}

/* Unless all ranks have agreed on the end, some may still use what they have mapped. */
static void release_memory(struct weir_window *window)
{
    struct ring *arenas = &window->region.rma->arenas;
    const bool in_use = window->ranks && !window->agreed;
    if (window->control && in_use)
        control_close(window->control);
    for (uint32_t rank = 0; rank < window->ranks; rank++) {
        release_mapping(&window->members[rank], window->members[rank].mapping);
        free(window->members[rank].attached.entries);
    }
    if (window->whole_mapping)
        release_mapping(&window->members[0], window->whole_mapping);
    arena_give_back(arenas, &window->whole, in_use);
    arena_give_back(arenas, &window->block, in_use);
    if (window->allocated)
        munmap(window->region.base, window->region.length);
}

void window_destroy(struct weir_window *window)
{
    ASSERT(!window->pending && !window->blocking && !window->held);
    for (uint32_t rank = 0; rank < window->ranks; rank++) {
        hoses_destroy(&window->members[rank]);
        buckets_dismiss(&window->members[rank]);
        ring_remove(&window->members[rank].link);
    }
    buckets_destroy(window);
    region_close(&window->region);
    ring_remove(&window->unsettled);
    release_memory(window);
    free(window->epochs.targets);
    free_group(window);
    free(window);
}

/* A rank that has closed, or had freed the window, fails only a fence that waits for it. */
void member_ended(struct member *member)
{
    ASSERT(!member->pending);
    hoses_destroy(member);
    buckets_dismiss(member);
    if (member->peer->status != WEIR_ECLOSED && !member->departed)
        window_fail_by(member);
}
