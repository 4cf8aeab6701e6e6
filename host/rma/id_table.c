#include "host/rma/id_table.h"

#include <stdlib.h>

#include "host/base/base.h"

enum { FIRST_CAPACITY = 16, KEPT_CAPACITY = 1024 };

static bool resize(struct id_table *table, size_t capacity)
{
    ASSERT(capacity >= table->count);
    table->capacity = (uint32_t)smaller(table->capacity, capacity);
    void **objects = realloc(table->objects, capacity * sizeof *objects);
    if (!objects)
        return false;
    table->objects = objects;
    uint32_t *ids = realloc(table->free, capacity * sizeof *ids);
    if (!ids)
        return false;
    table->free = ids;
    table->capacity = (uint32_t)capacity;
    return true;
}

/* The lowest ids are then taken first, so that the next trim finds the highest free. */
ASIDE static void trim(struct id_table *table)
{
    while (table->count && !table->objects[table->count - 1])
        table->count--;
    table->free_count = table->removals = 0;
    for (uint32_t id = table->count; id-- > 0;)
        if (!table->objects[id])
            table->free[table->free_count++] = id;
    if (table->count <= table->capacity / 4)
        resize(table, larger(2 * (size_t)table->count, KEPT_CAPACITY));
}

bool id_table_add(struct id_table *table, void *object, uint32_t *id)
{
    if (UNLIKELY(!table->free_count && table->used < table->count))
        trim(table);
    if (table->used == table->capacity &&
        (table->capacity > UINT32_MAX / 2 ||
         !resize(table, larger(2 * (size_t)table->capacity, FIRST_CAPACITY))))
        return false;
    *id = table->free_count ? table->free[--table->free_count] : table->count++;
    table->objects[*id] = object;
    table->used++;
    return true;
}

/* An id that a burst has left far above the rest is not reused, or it would keep the table large.
 */
void id_table_remove(struct id_table *table, uint32_t id)
{
    ASSERT(id_table_find(table, id));
    table->objects[id] = NULL;
    table->used--;
    if (LIKELY(table->capacity <= KEPT_CAPACITY) || id <= 2 * (size_t)table->used + FIRST_CAPACITY)
        table->free[table->free_count++] = id;
    if (UNLIKELY(table->capacity > KEPT_CAPACITY) &&
        (++table->removals > table->count / 2 || !table->used))
        trim(table);
}

void id_table_destroy(struct id_table *table)
{
    free(table->objects);
    free(table->free);
}
