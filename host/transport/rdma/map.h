/* A hash table of entries that their owners embed. Keys may repeat; the newest is found first. */
#ifndef WEIR_TRANSPORT_RDMA_MAP_H
#define WEIR_TRANSPORT_RDMA_MAP_H

#include <stddef.h>
#include <stdint.h>

/* Keys are random or consecutive, so their low bits spread them well. */
enum { RDMA_MAP_BUCKETS = 1024 };

struct rdma_entry {
    uint64_t key;
    struct rdma_entry *next;
};

struct rdma_map {
    struct rdma_entry *buckets[RDMA_MAP_BUCKETS];
};

static inline struct rdma_entry *rdma_map_from(struct rdma_entry *entry, uint64_t key)
{
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

static inline struct rdma_entry *rdma_map_find(const struct rdma_map *map, uint64_t key)
{
    return rdma_map_from(map->buckets[key % RDMA_MAP_BUCKETS], key);
}

static inline void rdma_map_add(struct rdma_map *map, struct rdma_entry *entry, uint64_t key)
{
    struct rdma_entry **bucket = &map->buckets[key % RDMA_MAP_BUCKETS];
    *entry = (struct rdma_entry){key, *bucket};
    *bucket = entry;
}

static inline void rdma_map_remove(struct rdma_map *map, struct rdma_entry *entry)
{
    struct rdma_entry **place = &map->buckets[entry->key % RDMA_MAP_BUCKETS];
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
}

#endif
