/*
 * The lcores that run engines. The main lcore, the front, owns the transports and gives each shard
 * its work through a ring. With no other lcore, it does the work itself.
 */
#ifndef WEIR_DPU_SHARDS_H
#define WEIR_DPU_SHARDS_H

#include "dpu/endpoint.h"

struct shard;

int shards_start(bool busy_poll);
void shards_stop(void);

/* The shard with the fewest endpoints now has one more. NULL stands for the front itself. */
struct shard *shard_join(void);
void shard_leave(struct shard *shard);

bool shard_has_room(const struct shard *shard);
void shard_submit(struct shard *shard, const struct work *work);

/* Wakes those that were given work while they slept. */
void shards_wake(void);

#endif
