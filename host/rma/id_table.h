/* Objects that messages name by small numbers, which are reused. */
#ifndef WEIR_RMA_ID_TABLE_H
#define WEIR_RMA_ID_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero when it is empty. */
struct id_table {
    void **objects; /* NULL where the id is free */
    uint32_t *free; /* the last is taken first; high ones are left out until the next trim */
    uint32_t count; /* of ids, free or not */
    uint32_t used, free_count, capacity;
    uint32_t removals; /* since it was last trimmed */
};

bool id_table_add(struct id_table *table, void *object, uint32_t *id);
/* May lower `count`. Takes constant time on average. */
void id_table_remove(struct id_table *table, uint32_t id);
void id_table_destroy(struct id_table *table);

static inline void *id_table_find(const struct id_table *table, uint64_t id)
{
    return id < table->count ? table->objects[id] : NULL;
}

#endif
