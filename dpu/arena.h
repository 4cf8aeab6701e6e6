/* DPDK's runtime, and the daemon's memory. Any lcore may call all but arena_start(). */
#ifndef WEIR_DPU_ARENA_H
#define WEIR_DPU_ARENA_H

#include <rte_hash.h>
#include <stdbool.h>
#include <stddef.h>

#include "dpu/options.h"

/* Starts the EAL and its lcores, and maps the heap for engines. Once for a process. */
int arena_start(const struct options *options);
bool arena_is_huge(void);

/* Zeroed pages: huge ones where the system has enough. NULL, with an error text, if it has none. */
void *arena_map(size_t size);
void arena_unmap(void *memory, size_t size);

/* A table that takes at most so many bytes; NULL without memory. */
struct rte_hash *arena_hash(struct rte_hash_parameters parameters, size_t bytes);
void arena_free_hash(struct rte_hash *hash);

/* Zeroed and aligned to a page. NULL if the heap is full. */
void *arena_allocate(size_t size);
void arena_free(void *memory);

#endif
