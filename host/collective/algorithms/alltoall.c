/* All-to-all. */
#include <stdlib.h>

#include "host/collective/algorithms/families.h"
#include "host/collective/algorithms/tree.h"

enum { LEADER_BLOCKS = 1 << 13 }; /* the most that a leader sorts, in a step each */

static uint32_t ahead(uint32_t index, uint64_t distance, uint32_t count)
{
    return (uint32_t)((index + distance) % count);
}

static struct span block_for(const struct problem *problem, uint32_t rank)
{
    return side_span(&problem->input, problem->kind == WEIR_ALLGATHER ? 0 : rank);
}

/* The receives of a round, which follow its sends. In place, they go through scratch. */
struct batch {
    struct {
        uint32_t peer;
        struct span home, landing;
    } receives[ROUND_STEPS / 2];
    uint32_t count, sends;
};

static void post_receives(struct draft *draft, struct batch *batch, bool through_scratch)
{
    for (uint32_t i = 0; i < batch->count; i++)
        draft_receive(draft, batch->receives[i].peer, batch->receives[i].landing);
    if (through_scratch)
        draft_fence(draft);
    for (uint32_t i = 0; i < batch->count; i++)
        draft_copy(draft, batch->receives[i].home, batch->receives[i].landing);
    batch->count = batch->sends = 0;
}

/*
 * In turn k, the ranks whose numbers add up to k swap their blocks, a segment at a time. The last
 * segment is short, if only by being empty, so that lengths that disagree are noticed. The messages
 * are the same in place or not.
 */
void build_direct_exchange(const struct problem *problem, struct draft *draft)
{
    const uint32_t me = problem->rank, ranks = problem->ranks;
    const bool swaps = problem->in_place && problem->kind == WEIR_ALLTOALL;
    struct batch batch;
    batch.count = batch.sends = 0;
    for (uint32_t turn = 0; turn < ranks; turn++) {
        const uint32_t peer = ahead(turn, ranks - me, ranks);
        const struct span out = block_for(problem, peer), in = side_span(&problem->output, peer);
        const uint64_t longer = larger(out.length, in.length);
        for (uint64_t done = 0; peer != me && done <= longer && !draft->failed; done += SEGMENT) {
            const struct span home = span_part(in, done, SEGMENT);
            if (larger(batch.count, batch.sends) == COUNT_OF(batch.receives) ||
                draft->scratch_used + home.length > SEGMENT) {
                post_receives(draft, &batch, swaps);
                draft_release(draft, 0);
            }
            if (done <= out.length) {
                draft_send(draft, peer, span_part(out, done, SEGMENT));
                batch.sends++;
            }
            if (done <= in.length) {
                batch.receives[batch.count].peer = peer;
                batch.receives[batch.count].home = home;
                batch.receives[batch.count++].landing =
                    swaps ? draft_scratch(draft, home.length) : home;
            }
        }
    }
    post_receives(draft, &batch, swaps);
    draft_copy(draft, side_span(&problem->output, me), block_for(problem, me));
}

/* Copies every second `run` of bytes of `all` to `chosen`, or back. Returns their length. */
static uint64_t choose(struct draft *draft, struct span all, struct span chosen, uint64_t run,
                       bool back)
{
    uint64_t length = 0;
    for (uint64_t offset = run; offset < all.length; offset += 2 * run) {
        const struct span home = span_part(all, offset, run);
        const struct span copy = span_part(chosen, length, home.length);
        draft_copy(draft, back ? home : copy, back ? copy : home);
        length += home.length;
    }
    draft_fence(draft);
    return length;
}

/* Bruck and others, 1997: a block that has a distance to go travels once for each bit of it. */
static void bruck(const struct problem *problem, struct draft *draft, struct span *homes,
                  struct span *slots)
{
    const uint32_t me = problem->rank, ranks = problem->ranks;
    const uint64_t block = problem->block;
    const struct span all = draft_scratch(draft, ranks * block);
    const struct span out = draft_scratch(draft, ranks / 2 * block);
    const struct span in = draft_scratch(draft, out.length);
    for (uint32_t distance = 0; distance < ranks; distance++) {
        homes[distance] = side_span(&problem->input, ahead(me, distance, ranks));
        slots[distance] = span_part(all, distance * block, block);
    }
    blocks_copy(draft, slots, homes, ranks);
    draft_fence(draft);
    for (uint64_t bit = 1; bit < ranks; bit *= 2) {
        const uint64_t length = choose(draft, all, out, bit * block, false);
        draft_send(draft, ahead(me, bit, ranks), span_part(out, 0, length));
        draft_receive(draft, ahead(me, ranks - bit, ranks), span_part(in, 0, length));
        draft_fence(draft);
        choose(draft, all, in, bit * block, true);
    }
    for (uint32_t distance = 0; distance < ranks; distance++)
        draft_copy(draft, side_span(&problem->output, ahead(me, ranks - distance, ranks)),
                   slots[distance]);
}

/*
 * `rows` has a row for each rank of this node, with a block for each rank of the job. The leader
 * replaces what these ranks send by what they receive.
 */
static void trade_rows(const struct problem *problem, struct draft *draft,
                       const struct levels *levels, const struct span *rows)
{
    const struct party *leaders = &levels->leaders;
    const uint32_t *first = leaders->first, here = levels->node.size;
    const uint64_t block = problem->block, column = here * block;
    /* Both hold a tile for each node: by sender, and within that by receiver. */
    const struct span out = draft_scratch(draft, problem->ranks * column);
    const struct span in = draft_scratch(draft, out.length);
    for (uint32_t node = 0; node < leaders->size; node++) {
        const uint64_t width = (first[node + 1] - first[node]) * block;
        for (uint32_t row = 0; row < here; row++)
            draft_copy(draft,
                       span_part(node == leaders->index ? in : out,
                                 first[node] * column + row * width, width),
                       span_part(rows[row], first[node] * block, width));
    }
    draft_fence(draft);
    for (uint32_t distance = 1; distance < leaders->size; distance++) {
        const uint32_t to = ahead(leaders->index, distance, leaders->size);
        const uint32_t from = ahead(leaders->index, leaders->size - distance, leaders->size);
        draft_throttle(draft);
        draft_send(draft, party_rank(leaders, to),
                   span_part(out, first[to] * column, (first[to + 1] - first[to]) * column));
        draft_receive(
            draft, party_rank(leaders, from),
            span_part(in, first[from] * column, (first[from + 1] - first[from]) * column));
    }
    draft_fence(draft);
    for (uint32_t row = 0; row < here; row++)
        for (uint32_t sender = 0; sender < problem->ranks; sender++)
            draft_copy(draft, span_part(rows[row], sender * block, block),
                       span_part(in, sender * column + row * block, block));
    draft_fence(draft);
}

/* One message goes from each node to each other. */
static void through_leaders(const struct problem *problem, struct draft *draft, struct span *homes,
                            struct span *slots)
{
    const struct levels levels = levels_of(problem, 0);
    const struct party party = party_sharing(levels.node);
    const uint64_t row = problem->ranks * problem->block;
    const struct tree node = tree_of(&party, row);
    struct span *rows =
        blocks_of_span(draft, (struct span){.length = party.size * row}, party.size, 1);
    if (!rows)
        return;
    walk_into_scratch(draft, walk_subtree(&node, false), rows, rows);
    for (uint32_t i = 0; i < problem->ranks; i++) {
        homes[i] = side_span(&problem->input, problem->map->members[i]);
        slots[i] = span_part(rows[party.index], i * problem->block, problem->block);
    }
    blocks_copy(draft, slots, homes, problem->ranks);
    tree_gather(draft, &node, (struct vector){rows, false});
    if (levels.leads)
        trade_rows(problem, draft, &levels, rows);
    tree_scatter(draft, &node, (struct vector){rows, false});
    for (uint32_t i = 0; i < problem->ranks; i++)
        homes[i] = side_span(&problem->output, problem->map->members[i]);
    blocks_copy(draft, homes, slots, problem->ranks);
    free(rows);
}

static bool suits_leaders(const struct problem *problem)
{
    const struct node_map *map = problem->map;
    uint64_t fullest = 0;
    for (uint32_t node = 0; node < map->nodes; node++)
        fullest = larger(fullest, map->first[node + 1] - map->first[node]);
    return map->nodes > 1 && map->nodes <= ROUND_STEPS && fullest > 1 &&
           fullest * problem->ranks <= LEADER_BLOCKS;
}

void build_alltoall(const struct problem *problem, struct draft *draft)
{
    const bool tiny = !problem->varying && problem->block <= TINY_BLOCK &&
                      problem->block * problem->ranks <= SEGMENT;
    const bool leaders = tiny && suits_leaders(problem);
    if (!leaders && !(tiny && problem->ranks > BRUCK_RANKS)) {
        build_direct_exchange(problem, draft);
        return;
    }
    struct span *spans = draft_allocate(draft, 2 * (size_t)problem->ranks, sizeof *spans);
    if (spans)
        (leaders ? through_leaders : bruck)(problem, draft, spans, spans + problem->ranks);
    free(spans);
}
