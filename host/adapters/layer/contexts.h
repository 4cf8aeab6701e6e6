/*
 * Contexts. Each rank of a new communicator proposes a number that no other rank of the world can,
 * and the least wins. So threads need no order, and a number is never used twice: a message that
 * was left on a freed communicator matches nothing.
 *
 * What wins is the first of a block of contexts. The rest serve for duplicates, which all ranks
 * make in one order, and so need not agree on.
 */
#ifndef WEIR_LAYER_CONTEXTS_H
#define WEIR_LAYER_CONTEXTS_H

#include <stdbool.h>
#include <stdint.h>

enum { WORLD_CONTEXT, SELF_CONTEXT, FIRST_CONTEXT };
enum { CONTEXTS_IN_BLOCK = 8 };

/* Proposals too: of a rank that cannot serve the communicator, and of one that has no more. */
enum { CONTEXT_REFUSED = -1, CONTEXTS_SPENT = INT32_MAX };

void contexts_start(int world_rank, int world_size);
int32_t context_propose(void);

/* Takes back a proposal that has lost. Returns whether Weir serves the communicator. */
bool context_settle(int32_t proposal, int32_t least);

/* The context after `last` in its block, or CONTEXT_REFUSED if there is none. */
static inline int32_t context_after(int32_t last)
{
    return last % CONTEXTS_IN_BLOCK == CONTEXTS_IN_BLOCK - 1 ? CONTEXT_REFUSED : last + 1;
}

#endif
