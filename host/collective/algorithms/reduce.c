/*
 * Reduce, allreduce and reduce-scatter. Each element is either reduced by one rank and then copied,
 * or by several in one and the same order. That order does not depend on timing, or on "in place".
 */
#include <stdlib.h>
#include <string.h>

#include "host/collective/algorithms/circulant.h"
#include "host/collective/algorithms/families.h"
#include "host/collective/algorithms/tree.h"

/* Leaves in `to` the reduction of this member's share. Returns the shares of `to`, or NULL. */
static struct span *reduce_shares(struct draft *draft, const struct party *party, struct span to,
                                  struct span from, uint32_t element)
{
    struct span *sources = blocks_of_span(draft, from, party->size, element);
    struct span *shares = blocks_of_span(draft, to, party->size, element);
    if (sources && shares)
        circulant_reduce(draft, party, shares[party->index], (struct vector){sources, false},
                         shares);
    free(sources);
    return shares;
}

/*
 * Returns where the root has the result. `room` may be `from`. If it is empty, scratch serves
 * where room is needed.
 */
static struct span reduce_to_root(struct draft *draft, const struct party *members,
                                  struct span room, struct span from, uint32_t element)
{
    if (members->size == 1)
        return from;
    const struct party party = party_sharing(*members);
    const struct tree tree = tree_of(&party, from.length);
    const bool shared_out = from.length >= LONG_REDUCTION;
    if (!room.length && (shared_out || tree.reach > 1))
        room = from.key == SCHEDULE_SCRATCH ? from : draft_scratch(draft, from.length);
    if (!shared_out) {
        tree_reduce(draft, &tree, room, from);
        return room;
    }
    struct span *shares = reduce_shares(draft, &party, room, from, element);
    if (shares)
        tree_gather(draft, &tree, (struct vector){shares, false});
    free(shares);
    return room;
}

/*
 * Reduces neighbours in pairs: first those beyond a power of two, and then all, level by level.
 * The MPI libraries' recursive doubling has that order, so a program's sums keep their last bits.
 * All of `operands` may be overwritten but the one at `kept`.
 */
static void reduce_in_pairs(struct draft *draft, struct span to, struct span *operands,
                            uint32_t count, uint32_t kept)
{
    while (count > 1) {
        const uint32_t pairs = count - (UINT32_C(1) << (31 - __builtin_clz(count - 1)));
        for (size_t i = 0; i < pairs; i++) {
            const struct span *pair = &operands[2 * i];
            const struct span sum = count == 2 ? to : pair[2 * i == kept];
            draft_fence(draft);
            draft_reduce(draft, sum, pair[0], pair[1]);
            operands[i] = sum;
        }
        count -= pairs;
        for (uint32_t i = pairs; i < count; i++)
            operands[i] = operands[i + pairs];
        kept = kept < 2 * pairs ? UINT32_MAX : kept - pairs; /* or far beyond them all */
    }
}

/* Each of `count` members gets the data of all, and reduces them in the order of `ranks`. */
static void exchange(struct draft *draft, const uint32_t *ranks, uint32_t count, uint32_t me,
                     struct span to, struct span from)
{
    const uint64_t mark = draft->scratch_used;
    const uint32_t first_other = me == 0;
    struct span operands[FLAT_RANKS] = {0};
    for (uint32_t i = 1; i < count; i++)
        draft_send(draft, ranks[(me + i) % count], from);
    operands[me] = from;
    for (uint32_t i = 1; i < count; i++) {
        const uint32_t other = (me + count - i) % count;
        operands[other] =
            other == first_other && !span_same(to, from) ? to : draft_scratch(draft, from.length);
        draft_receive(draft, ranks[other], operands[other]);
    }
    reduce_in_pairs(draft, to, operands, count, me);
    draft_release(draft, mark);
}

/* Members beyond a power of two hand their data to a partner, and get the result from it. */
static void double_recursively(struct draft *draft, const struct party *party, struct span to,
                               struct span from)
{
    const uint32_t me = party->index, core = UINT32_C(1) << (31 - __builtin_clz(party->size));
    const uint32_t partner = party_rank(party, me ^ core);
    if (me >= core) {
        draft_send(draft, partner, from);
        draft_fence(draft);
        draft_receive(draft, partner, to);
        draft_fence(draft);
        return;
    }
    const bool has_partner = (me ^ core) < party->size;
    if (has_partner) {
        const struct span arrived = draft_scratch(draft, from.length);
        draft_receive(draft, partner, arrived);
        draft_fence(draft);
        draft_reduce(draft, to, from, arrived);
        draft_fence(draft);
        from = to;
    }
    for (uint32_t bit = 1; bit < core; bit *= 2, from = to) {
        const uint32_t pair[] = {party_rank(party, me & ~bit), party_rank(party, me | bit)};
        exchange(draft, pair, 2, (me & bit) != 0, to, from);
    }
    if (has_partner)
        draft_send(draft, partner, to);
    draft_fence(draft);
}

static void reduce_for_all(struct draft *draft, const struct party *members, struct span to,
                           struct span from, uint32_t element)
{
    const struct party party = party_sharing(*members);
    if (party.size == 1) {
        draft_copy(draft, to, from);
        draft_fence(draft);
    } else if (from.length >= LONG_REDUCTION) {
        struct span *shares = reduce_shares(draft, &party, to, from, element);
        if (shares)
            circulant_gather(draft, &party, (struct vector){shares, false}, false);
        free(shares);
    } else if (!party.on_one_node || party.size == 2) {
        double_recursively(draft, &party, to, from);
    } else if (party.size <= FLAT_RANKS && party.size * from.length <= FLAT_BYTES) {
        exchange(draft, party.members, party.size, party.index, to, from);
    } else {
        const struct tree tree = tree_of(&party, from.length);
        tree_reduce(draft, &tree, to, from);
        tree_broadcast(draft, &tree, &to, 1);
    }
}

void build_reduce(const struct problem *problem, struct draft *draft)
{
    const struct levels levels = levels_of(problem, problem->root);
    const bool is_root = problem->rank == problem->root;
    const uint32_t element = problem->element;
    const struct span input = side_span(&problem->input, 0);
    const struct span output = is_root ? side_span(&problem->output, 0) : (struct span){0};
    for (uint64_t i = 0, count = segments_of(input.length); i < count && !draft->failed; i++) {
        const struct span to = span_share(output, i, count, element);
        struct span sum = span_share(input, i, count, element);
        sum = reduce_to_root(draft, &levels.node, to, sum, element);
        if (levels.leads)
            sum = reduce_to_root(draft, &levels.leaders, to, sum, element);
        if (is_root)
            draft_copy(draft, to, sum);
        draft_release(draft, 0);
    }
}

void build_allreduce(const struct problem *problem, struct draft *draft)
{
    const struct levels levels = levels_of(problem, 0);
    const struct tree node = tree_of(&levels.node, problem->block);
    const uint32_t element = problem->element;
    const struct span input = side_span(&problem->input, 0),
                      output = side_span(&problem->output, 0);
    for (uint64_t i = 0, count = segments_of(input.length); i < count && !draft->failed; i++) {
        const struct span to = span_share(output, i, count, element);
        const struct span sum =
            reduce_to_root(draft, &levels.node, to, span_share(input, i, count, element), element);
        if (levels.leads)
            reduce_for_all(draft, &levels.leaders, to, sum, element);
        tree_broadcast(draft, &node, &to, 1);
        draft_release(draft, 0);
    }
}

/* Reduces a part of every rank's block. `work` is room for the builder, as long as `parts`. */
static void scatter_parts(struct draft *draft, const struct problem *problem,
                          const struct levels *levels, struct span result, struct span *parts,
                          struct span *work, bool apart)
{
    const struct party *leaders = &levels->leaders;
    struct walk all = walk_members(leaders, 0, leaders->size, false);
    if (!apart && !blocks_adjoin(parts, problem->ranks)) {
        walk_into_scratch(draft, all, work, parts);
        blocks_copy(draft, work, parts, problem->ranks);
        draft_fence(draft);
        memcpy(parts, work, problem->ranks * sizeof *parts);
    }
    if (levels->node.size > 1 && walk_next(&all)) {
        const struct span own = walk_span(&all, parts);
        const struct span sum =
            reduce_to_root(draft, &levels->node, (struct span){0}, own, problem->element);
        for (uint32_t i = 0; i < problem->ranks; i++)
            parts[i] =
                (struct span){sum.key, sum.offset + parts[i].offset - own.offset, parts[i].length};
    }
    const struct tree node = tree_of(&levels->node, result.length);
    if (levels->leads) {
        struct walk mine = walk_members(leaders, leaders->index, 1, false);
        walk_next(&mine);
        if (parts[0].key == SCHEDULE_SCRATCH)
            memcpy(work, parts, problem->ranks * sizeof *parts);
        else
            walk_into_scratch(draft, circulant_partials(leaders), work, parts);
        circulant_reduce(draft, leaders, node.reach > 1 ? walk_span(&mine, work) : result,
                         (struct vector){parts, apart}, work);
    } else if (node.reach > 1) {
        walk_into_scratch(draft, walk_subtree(&node, false), work, parts);
    }
    if (node.reach == 1)
        work[levels->block] = result;
    tree_scatter(draft, &node, (struct vector){work, false});
    draft_copy(draft, result, work[levels->block]);
    draft_fence(draft);
}

/* `to` starts before `from`, in the same buffer, and the two may overlap. */
static void move_down(struct draft *draft, struct span to, struct span from)
{
    if (span_same(to, from) || to.offset + to.length <= from.offset) {
        draft_copy(draft, to, from);
        return;
    }
    for (uint64_t done = 0; done < to.length; done += SEGMENT) {
        const struct span part = span_part(from, done, SEGMENT);
        const struct span spare = draft_scratch(draft, part.length);
        draft_copy(draft, spare, part);
        draft_fence(draft);
        draft_copy(draft, span_part(to, done, SEGMENT), spare);
        draft_release(draft, 0);
    }
}

void build_reduce_scatter(const struct problem *problem, struct draft *draft)
{
    const uint32_t ranks = problem->ranks, element = problem->element;
    const struct span own = side_span(&problem->input, problem->rank);
    const struct span output = side_span(&problem->output, 0);
    if (ranks == 1) {
        draft_copy(draft, output, own);
        return;
    }
    const struct levels levels = levels_of(problem, 0);
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < ranks; rank++)
        total += side_length(&problem->input, rank);
    const uint64_t count = segments_of(total);
    /* While they are few, parts that do not adjoin are sent one by one, which saves packing them.
     */
    const bool apart = !levels.two && (ranks <= 3 || (count > 1 && ranks <= ROUND_STEPS));
    /*
     * In place, the output is still other ranks' input, and programs expect what lies beyond it to
     * stay. So each segment's result waits in scratch, if its place is free once that segment has
     * ended. If not, only this rank's own block can hold them all.
     */
    const bool waits = problem->in_place && !span_same(own, output) &&
                       (count == 1 || side_length(&problem->input, 0) == own.length);
    const struct span result = problem->in_place && !waits ? own : output;
    struct span *parts = draft_allocate(draft, 2 * (size_t)ranks, sizeof *parts);
    for (uint64_t i = 0; parts && i < count && !draft->failed; i++) {
        for (uint32_t block = 0; block < ranks; block++)
            parts[block] = span_share(side_span(&problem->input, problem->map->members[block]), i,
                                      count, element);
        const struct span share = span_share(result, i, count, element);
        const struct span sum = waits ? draft_scratch(draft, share.length) : share;
        scatter_parts(draft, problem, &levels, sum, parts, parts + ranks, apart);
        draft_copy(draft, share, sum);
        draft_release(draft, 0);
    }
    free(parts);
    move_down(draft, output, result);
}
