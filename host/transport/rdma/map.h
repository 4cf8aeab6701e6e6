/* A hash table of entries that their owners embed. Keys may repeat; the newest is found first. */
#ifndef WEIR_TRANSPORT_RDMA_MAP_H
#define WEIR_TRANSPORT_RDMA_MAP_H

#include <stddef.h>
#include <stdint.h>

enum { RDMA_MAP_FIRST_BUCKETS = 256 };

struct rdma_entry {
    uint64_t key;
    struct rdma_entry *next;
};

/* Keys are random or consecutive, so their low bits spread them well. */
struct rdma_map {
    struct rdma_entry **buckets;
    size_t mask, count;
    struct rdma_entry *first_buckets[RDMA_MAP_FIRST_BUCKETS];
};

/* For a map that is zeroed. */
void rdma_map_open(struct rdma_map *map);
void rdma_map_close(struct rdma_map *map);
/* It cannot fail: without memory to grow, the map only gets slower. */
void rdma_map_add(struct rdma_map *map, struct rdma_entry *entry, uint64_t key);
void rdma_map_remove(struct rdma_map *map, struct rdma_entry *entry);

static inline struct rdma_entry *rdma_map_from(struct rdma_entry *entry, uint64_t key)
{
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

static inline struct rdma_entry *rdma_map_find(const struct rdma_map *map, uint64_t key)
{
    return rdma_map_from(map->buckets[key & map->mask], key);
}

#endif
