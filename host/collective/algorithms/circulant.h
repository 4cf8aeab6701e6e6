/*
 * Reduce-scatter and allgather on a circulant graph (Träff, 2024). For any number n of members, and
 * blocks of any lengths, each takes ceil(log2 n) rounds in which a member sends n - 1 blocks.
 */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_CIRCULANT_H
#define WEIR_COLLECTIVE_ALGORITHMS_CIRCULANT_H

#include "host/collective/algorithms/party.h"

/*
 * Leaves the reduction of this member's blocks in `result`. `work` takes the partial results of
 * circulant_partials(), and its adjacent blocks adjoin. It may be `from`'s blocks, and `result` may
 * lie where this member's blocks do in either. The party has at least two members.
 */
void circulant_reduce(struct draft *draft, const struct party *party, struct span result,
                      struct vector from, const struct span *work);

static inline struct walk circulant_partials(const struct party *party)
{
    return walk_members(party, party->index, party->size > 2 ? (party->size + 1) / 2 : 0, false);
}

/* Each member has its own blocks in the vector, and gets the rest. */
void circulant_gather(struct draft *draft, const struct party *party, struct vector vector,
                      bool root_has_all);

#endif
