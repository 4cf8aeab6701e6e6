#include "host/transport/rdma/map.h"

#include <stdlib.h>

void rdma_map_open(struct rdma_map *map)
{
    map->buckets = map->first_buckets;
    map->mask = RDMA_MAP_FIRST_BUCKETS - 1;
}

void rdma_map_close(struct rdma_map *map)
{
    if (map->buckets != map->first_buckets)
        free((void *)map->buckets);
}

/* Each bucket splits in two, which keep its order. */
static void grow(struct rdma_map *map)
{
    const size_t size = map->mask + 1;
    struct rdma_entry **buckets = (struct rdma_entry **)calloc(2 * size, sizeof(void *));
    if (!buckets)
        return;
    for (size_t index = 0; index < size; index++) {
        struct rdma_entry **ends[] = {&buckets[index], &buckets[size + index]};
        for (struct rdma_entry *entry = map->buckets[index]; entry; entry = entry->next) {
            const size_t half = (entry->key & size) != 0;
            *ends[half] = entry;
            ends[half] = &entry->next;
        }
        *ends[0] = *ends[1] = NULL;
    }
    rdma_map_close(map);
    map->buckets = buckets;
    map->mask = 2 * size - 1;
}

void rdma_map_add(struct rdma_map *map, struct rdma_entry *entry, uint64_t key)
{
    if (map->count++ > map->mask)
        grow(map);
    struct rdma_entry **bucket = &map->buckets[key & map->mask];
    *entry = (struct rdma_entry){key, *bucket};
    *bucket = entry;
}

void rdma_map_remove(struct rdma_map *map, struct rdma_entry *entry)
{
    struct rdma_entry **place = &map->buckets[entry->key & map->mask];
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    map->count--;
}
