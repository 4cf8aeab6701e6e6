/* A map from numbers to numbers. A posted table whose keys ignore nothing is one already. */
#ifndef WEIR_MATCH_MAP_H
#define WEIR_MATCH_MAP_H

#include "host/match/overflow.h"

static inline struct hashed *map_create(void)
{
    return table_create(HASHED_POSTED, 0);
}

/* The key is not in the map. */
static inline int map_put(struct hashed **map, uint64_t key, uint64_t value)
{
    const int status = overflow_reserve(map, (size_t)(*map)->count + 1);
    if (!status)
        hashed_insert_key(*map, &(struct match_entry){.tag = key, .cookie = value});
    return status;
}

static inline bool map_get(struct hashed *map, uint64_t key, uint64_t *value)
{
    const uint32_t slot = hashed_find_key(map, &(struct match_entry){.tag = key});
    *value = map->nodes[slot].entry.cookie;
    return slot != HASHED_NONE;
}

static inline bool map_take(struct hashed *map, uint64_t key, uint64_t *value)
{
    struct match_entry found = {0};
    const bool present = hashed_take_key(map, &(struct match_entry){.tag = key}, &found);
    *value = found.cookie;
    return present;
}

#endif
