/* A key is an index, and above it a count of the entry's uses, which is never zero. */
#include "host/transport/emulation/key_table.h"

#include <stdlib.h>

#include "host/base/error.h"

enum { MAX_KEYS = 1 << 20, FIRST_CAPACITY = 64 };

struct key_entry {
    struct transport_region region;
    unsigned access; /* none while it is free */
    struct key_entry *next_free;
};

static struct key_entry *new_entry(struct key_table *table)
{
    if (table->count == table->capacity) {
        const uint32_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
        struct key_entry **entries = reallocarray(table->entries, capacity, sizeof(void *));
        if (!entries)
            return NULL;
        table->entries = entries;
        table->capacity = capacity;
    }
    struct key_entry *entry = malloc(sizeof *entry);
    if (entry) {
        entry->region.key = table->count;
        table->entries[table->count++] = entry;
    }
    return entry;
}

int key_table_add(struct key_table *table, void *address, size_t length, unsigned access,
                  struct transport_region **region)
{
    struct key_entry *entry = table->first_free;
    if (entry)
        table->first_free = entry->next_free;
    else if (table->count == MAX_KEYS)
        return FAIL(WEIR_ELIMIT, "an endpoint has at most %d regions; release some", MAX_KEYS);
    else if (!(entry = new_entry(table)))
        return FAIL(WEIR_ENOMEM, "out of memory for a region's key; release some regions");
    uint32_t key = entry->region.key + MAX_KEYS;
    if (key < MAX_KEYS)
        key += MAX_KEYS;
    *entry = (struct key_entry){{address, length, key, key}, access, NULL};
    *region = &entry->region;
    return WEIR_OK;
}

/* The entry goes to the back of the queue, so that its keys come round as late as they can. */
void key_table_remove(struct key_table *table, struct transport_region *region)
{
    struct key_entry *entry = (struct key_entry *)region;
    entry->access = 0;
    if (table->first_free)
        table->last_free->next_free = entry;
    else
        table->first_free = entry;
    table->last_free = entry;
}

bool key_table_allows(const struct key_table *table, uint32_t key, enum transport_kind kind,
                      uint64_t address, uint64_t length)
{
    if (key % MAX_KEYS >= table->count)
        return false;
    const struct key_entry *entry = table->entries[key % MAX_KEYS];
    const unsigned needed = kind == TRANSPORT_WRITE  ? TRANSPORT_REMOTE_WRITE
                            : kind == TRANSPORT_READ ? TRANSPORT_REMOTE_READ
                                                     : TRANSPORT_REMOTE_ATOMIC;
    const uint64_t start = (uintptr_t)entry->region.address;
    return entry->region.key == key && entry->access & needed && address >= start &&
           length <= entry->region.length && address - start <= entry->region.length - length;
}

void key_table_destroy(struct key_table *table)
{
    for (uint32_t i = 0; i < table->count; i++)
        free(table->entries[i]);
    free(table->entries);
    *table = (struct key_table){0};
}
