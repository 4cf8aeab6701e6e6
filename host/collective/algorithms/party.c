#include "host/collective/algorithms/party.h"

static uint32_t block_of(const struct node_map *map, uint32_t rank)
{
    uint32_t low = map->first[map->node_of[rank]], high = map->first[map->node_of[rank] + 1];
    while (map->members[low] != rank) {
        const uint32_t middle = low + (high - low) / 2;
        *(map->members[middle] > rank ? &high : &low) = middle;
    }
    return low;
}

struct levels levels_of(const struct problem *problem, uint32_t root)
{
    const struct node_map *map = problem->map;
    const uint32_t rank = problem->rank, node = map->node_of[rank], base = map->first[node];
    const struct party whole_node = {
        .size = map->first[node + 1] - base,
        .index = block_of(map, rank) - base,
        .root = map->node_of[root] == node ? block_of(map, root) - base : 0,
        .root_rank = map->node_of[root] == node ? root : map->members[base],
        .on_one_node = true,
        .members = map->members,
        .base = base};
    if (map->nodes == 1)
        return (struct levels){
            .node = {.size = 1, .root_rank = rank, .members = map->members, .base = rank},
            .leaders = whole_node,
            .leads = true,
            .block = rank};
    return (struct levels){.node = whole_node,
                           .leaders = {.size = map->nodes,
                                       .index = node,
                                       .root = map->node_of[root],
                                       .root_rank = root,
                                       .members = map->members,
                                       .first = map->first},
                           .leads = whole_node.root_rank == rank,
                           .two = map->nodes < problem->ranks,
                           .block = base + whole_node.index};
}

static uint32_t first_member(const struct party *party, uint64_t index)
{
    return party->first ? party->first[index] : party->base + (uint32_t)index;
}

uint32_t party_rank(const struct party *party, uint64_t index)
{
    index %= party->size;
    return index == party->root ? party->root_rank : party->members[first_member(party, index)];
}

struct span *blocks_of_side(struct draft *draft, const struct problem *problem,
                            const struct side *side)
{
    struct span *blocks = draft_allocate(draft, problem->ranks, sizeof *blocks);
    for (uint32_t i = 0; blocks && i < problem->ranks; i++)
        blocks[i] = side_span(side, problem->map->members[i]);
    return blocks;
}

struct span *blocks_of_span(struct draft *draft, struct span span, uint32_t count, uint32_t element)
{
    struct span *blocks = draft_allocate(draft, count, sizeof *blocks);
    for (uint32_t i = 0; blocks && i < count; i++)
        blocks[i] = span_share(span, i, count, element);
    return blocks;
}

static bool follows(struct span before, struct span after)
{
    return before.key == after.key && before.offset + before.length == after.offset;
}

bool blocks_adjoin(const struct span *blocks, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++)
        if (!follows(blocks[i - 1], blocks[i]))
            return false;
    return true;
}

void blocks_copy(struct draft *draft, const struct span *to, const struct span *from,
                 uint32_t count)
{
    for (uint32_t i = 0; i < count;) {
        struct span target = to[i], source = from[i];
        for (i++; i < count && follows(target, to[i]) && follows(source, from[i]); i++) {
            target.length += to[i].length;
            source.length += from[i].length;
        }
        draft_copy(draft, target, source);
    }
}

static uint32_t first_block(const struct party *party, uint64_t index)
{
    return party->sharing ? (uint32_t)index : first_member(party, index);
}

struct walk walk_members(const struct party *party, uint64_t index, uint32_t count, bool apart)
{
    index %= party->size;
    const uint64_t end = smaller(index + count, party->size);
    return (struct walk){.to = first_block(party, index),
                         .end = first_block(party, end),
                         .wrapped_from = first_block(party, 0),
                         .wrapped_end = first_block(party, index + count - end),
                         .apart = apart};
}

bool walk_next(struct walk *walk)
{
    if (walk->to == walk->end) {
        walk->to = walk->wrapped_from;
        walk->end = walk->wrapped_from = walk->wrapped_end;
        if (walk->to == walk->end)
            return false;
    }
    walk->from = walk->to;
    walk->to = walk->apart ? walk->from + 1 : walk->end;
    return true;
}

struct span walk_span(const struct walk *walk, const struct span *blocks)
{
    ASSERT(blocks_adjoin(blocks + walk->from, walk->to - walk->from));
    struct span span = blocks[walk->from];
    span.length = blocks[walk->to - 1].offset + blocks[walk->to - 1].length - span.offset;
    return span;
}

void walk_into_scratch(struct draft *draft, struct walk walk, struct span *blocks,
                       const struct span *sizes)
{
    for (walk.apart = false; walk_next(&walk);) {
        uint64_t length = 0;
        for (uint32_t i = walk.from; i < walk.to; i++)
            length += sizes[i].length;
        uint64_t offset = draft_scratch(draft, length).offset;
        for (uint32_t i = walk.from; i < walk.to; offset += blocks[i++].length)
            blocks[i] = (struct span){SCHEDULE_SCRATCH, offset, sizes[i].length};
    }
}

void walk_messages(struct draft *draft, struct walk walk, uint32_t action, uint32_t peer,
                   const struct span *blocks)
{
    while (walk_next(&walk)) {
        draft_throttle(draft);
        draft_message(draft, action, peer, walk_span(&walk, blocks));
    }
}
