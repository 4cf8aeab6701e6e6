/*
 * Contexts. Each rank of a new communicator proposes a number that no other rank of the world can,
 * and the least wins. So threads need no order, and a number is never used twice: a message that
 * was left on a freed communicator matches nothing.
 */
#ifndef WEIR_LAYER_CONTEXTS_H
#define WEIR_LAYER_CONTEXTS_H

#include <stdbool.h>
#include <stdint.h>

enum { WORLD_CONTEXT, SELF_CONTEXT, FIRST_CONTEXT };

/* Proposals too: of a rank that cannot serve the communicator, and of one that has no more. */
enum { CONTEXT_REFUSED = -1, CONTEXTS_SPENT = INT32_MAX };

void contexts_start(int world_rank, int world_size);
int32_t context_propose(void);

/* Takes back a proposal that has lost. Returns whether Weir serves the communicator. */
bool context_settle(int32_t proposal, int32_t least);

#endif
