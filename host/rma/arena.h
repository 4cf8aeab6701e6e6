/*
 * The memory of a team's windows, which the ranks of a node map. It comes from arenas that outlive
 * their windows, so that most windows cost no system call. Peers keep an arena mapped, so it only
 * ever serves windows of one set of ranks: its group.
 */
#ifndef WEIR_RMA_ARENA_H
#define WEIR_RMA_ARENA_H

#include "host/rma/ring.h"
#include "host/wire/rma.h"

struct mapping;

/* A part of an arena of ours. All zeros if there is none. */
struct arena_block {
    struct ring link; /* by address */
    struct arena *arena;
    char *memory;
    size_t size;
};

enum arena_sharing { ARENA_PRIVATE, ARENA_SHARED_IF_POSSIBLE, ARENA_SHARED };

/* Gives zeros, aligned to a cache line, or to a page if they fill one. */
int arena_take(struct ring *arenas, uint64_t group, enum arena_sharing sharing, size_t size,
               struct arena_block *block);
/* If a peer may still touch the block, nothing more is taken from its arena. */
void arena_give_back(struct ring *arenas, struct arena_block *block, bool still_in_use);
struct rma_location arena_locate(const struct arena_block *block);
void arenas_destroy(struct ring *arenas);

/* `mappings` are those of one peer's arenas. After an error there is nothing to release. */
int mapping_acquire(struct ring *mappings, const struct rma_location *location,
                    struct mapping **mapping, char **memory);
void mapping_release(struct ring *mappings, struct mapping *mapping);
void mappings_destroy(struct ring *mappings);

#endif
