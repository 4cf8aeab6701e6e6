/* Gather, scatter and allgather. */
#include <stdlib.h>

#include "host/collective/algorithms/circulant.h"
#include "host/collective/algorithms/families.h"
#include "host/collective/algorithms/tree.h"

/* A scatter is a gather that runs backwards. */
struct rooted {
    bool gathers;
    const struct side *all; /* at the root */
    struct span own;
};

static struct rooted rooted_of(const struct problem *problem)
{
    if (problem->kind == WEIR_GATHER)
        return (struct rooted){true, &problem->output, side_span(&problem->input, 0)};
    const bool stays = problem->in_place && problem->rank == problem->root;
    return (struct rooted){false, &problem->input,
                           stays ? side_span(&problem->input, problem->root)
                                 : side_span(&problem->output, 0)};
}

static void directly(const struct problem *problem, struct draft *draft,
                     const struct rooted *rooted)
{
    const uint32_t root = problem->root;
    if (problem->rank != root) {
        draft_message(draft, rooted->gathers ? SCHEDULE_SEND : SCHEDULE_RECEIVE, root, rooted->own);
        return;
    }
    for (uint64_t distance = 1; distance < problem->ranks; distance++) {
        const uint32_t peer = (uint32_t)((root + distance) % problem->ranks);
        draft_throttle(draft);
        draft_message(draft, rooted->gathers ? SCHEDULE_RECEIVE : SCHEDULE_SEND, peer,
                      side_span(rooted->all, peer));
    }
    const struct span home = side_span(rooted->all, root);
    draft_copy(draft, rooted->gathers ? home : rooted->own, rooted->gathers ? rooted->own : home);
}

/* `homes` are the root's blocks, and elsewhere give only lengths. `held` is room for as many. */
static void along_trees(const struct problem *problem, struct draft *draft,
                        const struct rooted *rooted, const struct span *homes, struct span *held)
{
    const struct levels levels = levels_of(problem, problem->root);
    const struct tree node = tree_of(&levels.node, problem->block);
    const struct tree leaders = tree_of(&levels.leaders, problem->block);
    const bool is_root = problem->rank == problem->root;
    const struct vector vector = {is_root && blocks_adjoin(homes, problem->ranks) ? homes : held,
                                  false};
    if (!is_root && node.reach == 1 && (!levels.leads || leaders.reach == 1))
        held[levels.block] = rooted->own;
    else if (vector.blocks == held)
        walk_into_scratch(draft, walk_subtree(levels.leads ? &leaders : &node, false), held, homes);
    if (rooted->gathers) {
        draft_copy(draft, vector.blocks[levels.block], rooted->own);
        tree_gather(draft, &node, vector);
        if (levels.leads)
            tree_gather(draft, &leaders, vector);
        if (is_root)
            blocks_copy(draft, homes, vector.blocks, problem->ranks);
        return;
    }
    if (is_root)
        blocks_copy(draft, vector.blocks, homes, problem->ranks);
    if (levels.leads)
        tree_scatter(draft, &leaders, vector);
    tree_scatter(draft, &node, vector);
    if (!is_root || !problem->in_place)
        draft_copy(draft, rooted->own, vector.blocks[levels.block]);
}

/* Only the root knows varying lengths, so no other rank could pass such blocks on. */
void build_gather_or_scatter(const struct problem *problem, struct draft *draft)
{
    const struct rooted rooted = rooted_of(problem);
    if (problem->varying || problem->ranks <= FLAT_RANKS || problem->block > SHORT_MESSAGE ||
        problem->block * problem->ranks > SEGMENT) {
        directly(problem, draft, &rooted);
        return;
    }
    const struct side lengths = {.length = problem->block};
    struct span *homes =
        blocks_of_side(draft, problem, problem->rank == problem->root ? rooted.all : &lengths);
    struct span *held = draft_allocate(draft, problem->ranks, sizeof *held);
    if (homes && held)
        along_trees(problem, draft, &rooted, homes, held);
    free(homes);
    free(held);
}

/* `packed` is room for as many blocks as `homes` has. */
static void gather_for_all(const struct problem *problem, struct draft *draft,
                           const struct span *homes, struct span *packed)
{
    const struct levels levels = levels_of(problem, 0);
    uint64_t total = 0;
    for (uint32_t i = 0; i < problem->ranks; i++)
        total += homes[i].length;
    /* Whether blocks adjoin differs between ranks. What is too long to pack, all send one by one.
     */
    struct vector vector = {homes, total > SEGMENT};
    struct walk all = walk_members(&levels.leaders, 0, levels.leaders.size, false);
    if (!vector.apart && !blocks_adjoin(homes, problem->ranks)) {
        walk_into_scratch(draft, all, packed, homes);
        vector.blocks = packed;
    }
    draft_copy(draft, vector.blocks[levels.block], side_span(&problem->input, 0));
    draft_fence(draft);
    const struct tree node = tree_of(&levels.node, total);
    tree_gather(draft, &node, vector);
    if (levels.leads)
        circulant_gather(draft, &levels.leaders, vector, false);
    if (vector.apart) {
        tree_broadcast(draft, &node, homes, problem->ranks);
    } else if (walk_next(&all)) {
        const struct span whole = walk_span(&all, vector.blocks);
        tree_broadcast(draft, &node, &whole, 1);
        blocks_copy(draft, homes, vector.blocks, problem->ranks);
    }
}

void build_allgather(const struct problem *problem, struct draft *draft)
{
    if (problem->ranks <= (problem->map->nodes == 1 ? FLAT_RANKS : 3)) {
        build_direct_exchange(problem, draft);
        return;
    }
    struct span *homes = blocks_of_side(draft, problem, &problem->output);
    struct span *packed = draft_allocate(draft, problem->ranks, sizeof *packed);
    if (homes && packed)
        gather_for_all(problem, draft, homes, packed);
    free(homes);
    free(packed);
}
