/* DPDK's runtime, and the daemon's memory. All of it is mapped at the start, and none later. */
#ifndef WEIR_DPU_ARENA_H
#define WEIR_DPU_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#include "dpu/options.h"

/* Starts the EAL and its lcores, and maps the heap for engines. Once for a process. */
int arena_start(const struct options *options);
bool arena_is_huge(void);

/* Zeroed pages: huge ones where the system has enough. NULL, with an error text, if it has none. */
void *arena_map(size_t size);
void arena_unmap(void *memory, size_t size);
/* The contents of this part of a mapping no longer matter, so its pages may be given back. */
void arena_discard(void *memory, size_t size);

/* A table in the EAL's own heap, with a place for so many entries. NULL, with an error text. */
struct rte_hash *arena_hash(const char *name, size_t entries, uint32_t key_size);

/* Zeroed and aligned to a page. NULL if the heap is full. */
void *arena_allocate(size_t size);
void arena_free(void *memory);

#endif
