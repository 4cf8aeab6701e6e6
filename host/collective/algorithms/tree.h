/*
 * Data that flows along a k-nomial tree from or to the root of a party. The subtree of a member is
 * a series of consecutive members. Each function ends its last round.
 */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_TREE_H
#define WEIR_COLLECTIVE_ALGORITHMS_TREE_H

#include "host/collective/algorithms/party.h"

struct tree {
    struct party party;
    uint32_t radix;
    uint32_t position; /* this rank's distance from the root */
    uint32_t parent;   /* a rank, or WEIR_NO_RANK */
    uint32_t reach;    /* the members of its subtree, itself among them */
};

/* `length` is that of a typical message, and decides the radix. */
struct tree tree_of(const struct party *party, uint64_t length);

void tree_broadcast(struct draft *draft, const struct tree *tree, const struct span *spans,
                    uint32_t count);

/* Leaves the root's result in `to`, which may be `from`. A leaf does not use `to`. */
void tree_reduce(struct draft *draft, const struct tree *tree, struct span to, struct span from);

/* A member needs room in the vector for the blocks of its subtree. */
void tree_gather(struct draft *draft, const struct tree *tree, struct vector vector);
void tree_scatter(struct draft *draft, const struct tree *tree, struct vector vector);

static inline struct walk walk_subtree(const struct tree *tree, bool apart)
{
    return walk_members(&tree->party, tree->party.index, tree->reach, apart);
}

#endif
