/* Barrier and broadcast. */
#include <stdlib.h>

#include "host/collective/algorithms/circulant.h"
#include "host/collective/algorithms/families.h"
#include "host/collective/algorithms/tree.h"

static const struct span nothing = {.key = SCHEDULE_SCRATCH};

/* After each round a member has heard, at first or second hand, of `radix` times as many. */
static void disseminate(struct draft *draft, const struct party *party)
{
    const uint64_t radix = !party->on_one_node ? 2 : party->size <= FLAT_RANKS ? FLAT_RANKS : 4;
    for (uint64_t heard = 1; heard < party->size; heard *= radix) {
        const uint64_t end = smaller(heard * radix, party->size);
        for (uint64_t distance = heard; distance < end; distance += heard)
            draft_send(draft, party_rank(party, party->index + distance), nothing);
        for (uint64_t distance = heard; distance < end; distance += heard)
            draft_receive(draft, party_rank(party, party->size - distance + party->index), nothing);
        draft_fence(draft);
    }
}

void build_barrier(const struct problem *problem, struct draft *draft)
{
    const struct levels levels = levels_of(problem, 0);
    const struct tree node = tree_of(&levels.node, 0);
    tree_reduce(draft, &node, nothing, nothing);
    if (levels.leads)
        disseminate(draft, &levels.leaders);
    tree_broadcast(draft, &node, &nothing, 1);
}

/* No link carries the data more than twice, where a tree's root sends it once for each level. */
static void scatter_and_gather(struct draft *draft, const struct party *leaders, struct span data)
{
    const struct party party = party_sharing(*leaders);
    const struct tree tree = tree_of(&party, data.length);
    struct span *blocks = blocks_of_span(draft, data, party.size, 1);
    if (!blocks)
        return;
    tree_scatter(draft, &tree, (struct vector){blocks, false});
    circulant_gather(draft, &party, (struct vector){blocks, false}, true);
    free(blocks);
}

void build_broadcast(const struct problem *problem, struct draft *draft)
{
    const struct levels levels = levels_of(problem, problem->root);
    const struct span data = side_span(&problem->output, 0);
    if (levels.leads && problem->map->nodes > 4 && data.length >= LONG_BROADCAST) {
        scatter_and_gather(draft, &levels.leaders, data);
    } else if (levels.leads) {
        const struct tree leaders = tree_of(&levels.leaders, data.length);
        tree_broadcast(draft, &leaders, &data, 1);
    }
    const struct tree node = tree_of(&levels.node, data.length);
    tree_broadcast(draft, &node, &data, 1);
}
