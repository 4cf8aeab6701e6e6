/* Checked software keys, for a transport that has no table of its own. Nothing is pinned. */
#ifndef WEIR_TRANSPORT_EMULATION_KEY_TABLE_H
#define WEIR_TRANSPORT_EMULATION_KEY_TABLE_H

#include "host/transport/transport.h"

/* All zero is an empty table. */
struct key_table {
    struct key_entry **entries;
    uint32_t count, capacity;
    struct key_entry *first_free, *last_free;
};

/* As register_memory() and deregister_memory(). */
int key_table_add(struct key_table *table, void *address, size_t length, unsigned access,
                  struct transport_region **region);
void key_table_remove(struct key_table *table, struct transport_region *region);

bool key_table_allows(const struct key_table *table, uint32_t key, enum transport_kind kind,
                      uint64_t address, uint64_t length);

/* Frees the table with all its regions. */
void key_table_destroy(struct key_table *table);

#endif
