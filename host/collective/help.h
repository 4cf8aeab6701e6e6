/* A rank that waits, for anything, carries out the copies and reductions of one that computes. */
#ifndef WEIR_COLLECTIVE_HELP_H
#define WEIR_COLLECTIVE_HELP_H

#include "host/collective/state.h"

/* Follows a peer's run until none of those is left, even past the end of ours. Does what it can. */
void help_follow(struct collectives *collectives, struct peer *peer, struct slot *slot,
                 uint32_t generation);
void help_stop(struct collectives *collectives);

#endif
