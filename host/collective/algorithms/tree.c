#include "host/collective/algorithms/tree.h"

enum { NETWORK_RADIX = 4, MOST_CHILDREN = 80 };

/* Within a node children copy side by side. Across nodes they share their parent's link. */
struct tree tree_of(const struct party *party, uint64_t length)
{
    struct tree tree = {.party = *party,
                        .radix = party->on_one_node        ? FLAT_RANKS
                                 : length <= SHORT_MESSAGE ? NETWORK_RADIX
                                                           : 2,
                        .position = (party->index + party->size - party->root) % party->size,
                        .parent = WEIR_NO_RANK,
                        .reach = party->size};
    if (tree.position) {
        uint64_t stride = 1;
        while (tree.position % (stride * tree.radix) == 0)
            stride *= tree.radix;
        tree.parent = party_rank(party, (uint64_t)party->root + tree.position -
                                            tree.position % (stride * tree.radix));
        tree.reach = (uint32_t)smaller(stride, party->size - tree.position);
    }
    return tree;
}

struct child {
    uint64_t index;
    uint32_t rank, reach;
};

/* Lists them from the smallest subtree to the largest, which is the order in which they are done.
 */
static uint32_t list_children(const struct tree *tree, struct child children[MOST_CHILDREN])
{
    uint32_t count = 0;
    for (uint64_t stride = 1, distance = 1; distance < tree->reach; distance += stride) {
        if (distance == stride * tree->radix)
            stride = distance;
        const uint64_t index = tree->party.index + distance;
        children[count++] = (struct child){index, party_rank(&tree->party, index),
                                           (uint32_t)smaller(stride, tree->reach - distance)};
    }
    return count;
}

void tree_broadcast(struct draft *draft, const struct tree *tree, const struct span *spans,
                    uint32_t count)
{
    struct child children[MOST_CHILDREN];
    const uint32_t child_count = list_children(tree, children);
    for (uint32_t i = 0; tree->position && i < count; i++) {
        draft_throttle(draft);
        draft_receive(draft, tree->parent, spans[i]);
    }
    draft_fence(draft);
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t child = child_count; child--;) {
            draft_throttle(draft);
            draft_send(draft, children[child].rank, spans[i]);
        }
    draft_fence(draft);
}

/* The children of one level arrive together, and are reduced in their order. */
void tree_reduce(struct draft *draft, const struct tree *tree, struct span to, struct span from)
{
    struct child children[MOST_CHILDREN];
    const uint32_t count = list_children(tree, children);
    const uint64_t mark = draft->scratch_used;
    for (uint32_t first = 0; first < count; first += tree->radix - 1) {
        const uint32_t level = (uint32_t)smaller(tree->radix - 1, count - first);
        struct span arrived[FLAT_RANKS];
        for (uint32_t i = 0; i < level; i++) {
            arrived[i] = i || span_same(to, from) ? draft_scratch(draft, from.length) : to;
            draft_receive(draft, children[first + i].rank, arrived[i]);
        }
        for (uint32_t i = 0; i < level; i++, from = to) {
            draft_fence(draft);
            draft_reduce(draft, to, from, arrived[i]);
        }
        draft_release(draft, mark);
    }
    if (tree->position)
        draft_send(draft, tree->parent, from);
    else
        draft_copy(draft, to, from);
    draft_fence(draft);
}

static void with_parent(struct draft *draft, const struct tree *tree, struct vector vector,
                        uint32_t action)
{
    if (tree->position)
        walk_messages(draft, walk_subtree(tree, vector.apart), action, tree->parent, vector.blocks);
    draft_fence(draft);
}

static void with_children(struct draft *draft, const struct tree *tree, struct vector vector,
                          uint32_t action)
{
    struct child children[MOST_CHILDREN];
    const uint32_t count = list_children(tree, children);
    for (uint32_t i = 0; i < count; i++) {
        const struct child *child = &children[action == SCHEDULE_SEND ? count - 1 - i : i];
        walk_messages(draft, walk_members(&tree->party, child->index, child->reach, vector.apart),
                      action, child->rank, vector.blocks);
    }
    draft_fence(draft);
}

void tree_gather(struct draft *draft, const struct tree *tree, struct vector vector)
{
    with_children(draft, tree, vector, SCHEDULE_RECEIVE);
    with_parent(draft, tree, vector, SCHEDULE_SEND);
}

void tree_scatter(struct draft *draft, const struct tree *tree, struct vector vector)
{
    with_parent(draft, tree, vector, SCHEDULE_RECEIVE);
    with_children(draft, tree, vector, SCHEDULE_SEND);
}
