/*
 * The ranks that take part in one level of an algorithm, and the blocks of data that they stand
 * for. Blocks are numbered as the node map lists the ranks, so that those of a node are adjacent.
 */
#ifndef WEIR_COLLECTIVE_ALGORITHMS_PARTY_H
#define WEIR_COLLECTIVE_ALGORITHMS_PARTY_H

#include "host/collective/algorithms/draft.h"

struct party {
    uint32_t size, index; /* this rank's index */
    uint32_t root, root_rank;
    bool on_one_node, sharing;
    const uint32_t *members;
    /* Member i stands for the blocks from first[i] to first[i + 1]; without `first`, for base + i.
     */
    const uint32_t *first;
    uint32_t base;
};

/*
 * Each node has a leader: the root on its own node, and elsewhere the lowest rank. A job on one
 * node has one level: every rank then leads a party of one.
 */
struct levels {
    struct party node, leaders;
    bool leads;     /* else only the size of `leaders` counts */
    bool two;       /* some leader has followers */
    uint32_t block; /* this rank's */
};

struct levels levels_of(const struct problem *problem, uint32_t root);

/* Indices wrap around, here and below. */
uint32_t party_rank(const struct party *party, uint64_t index);

/* The same ranks, for data that is shared out among them: member i stands for block i. */
static inline struct party party_sharing(struct party party)
{
    party.sharing = true;
    return party;
}

/*
 * Blocks that travel together. Unless they are `apart`, adjacent ones lie end to end and share a
 * message. All ranks agree on `apart`.
 */
struct vector {
    const struct span *blocks;
    bool apart;
};

/* The blocks of a side, one for each rank. The caller frees them; NULL if the draft has failed. */
struct span *blocks_of_side(struct draft *draft, const struct problem *problem,
                            const struct side *side);
/* The same for a span that is shared out among `count` members. */
struct span *blocks_of_span(struct draft *draft, struct span span, uint32_t count,
                            uint32_t element);
bool blocks_adjoin(const struct span *blocks, uint32_t count);

/* Goes through the blocks of consecutive members, a message at a time. */
struct walk {
    uint32_t from, to; /* the blocks of the current message */
    uint32_t end, wrapped_from, wrapped_end;
    bool apart;
};

struct walk walk_members(const struct party *party, uint64_t index, uint32_t count, bool apart);
bool walk_next(struct walk *walk);
struct span walk_span(const struct walk *walk, const struct span *blocks);

/* Gives the blocks of the walk room in scratch. `sizes` has their lengths, and may be `blocks`. */
void walk_into_scratch(struct draft *draft, struct walk walk, struct span *blocks,
                       const struct span *sizes);
void walk_messages(struct draft *draft, struct walk walk, uint32_t action, uint32_t peer,
                   const struct span *blocks);
/* Copies blocks that may lie anywhere, in as few steps as their places allow. */
void blocks_copy(struct draft *draft, const struct span *to, const struct span *from,
                 uint32_t count);

#endif
