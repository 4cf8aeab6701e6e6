/* The host's lists: the engine's hashed table, in memory that grows. */
#ifndef WEIR_MATCH_OVERFLOW_H
#define WEIR_MATCH_OVERFLOW_H

#include "engine/hashed.h"
#include "host/base/base.h"

/* A table that is exactly this large, or NULL. It is resident only as far as it is used. */
struct hashed *table_create(enum hashed_kind kind, uint32_t capacity);
void table_destroy(struct hashed *table);

int overflow_grow(struct hashed **table, size_t entries);

/* Makes room for this many entries in all. Slots stay valid; pointers into the table do not. */
static inline int overflow_reserve(struct hashed **table, size_t entries)
{
    return LIKELY(entries <= (*table)->capacity) ? 0 : overflow_grow(table, entries);
}

/* Moves a large table that is nearly empty to a small one. If so, every slot has changed. */
bool overflow_shrink(struct hashed **table);

/* Tells the owner of a posted receive its new hint. */
typedef void hint_setter(void *context, uint64_t cookie, uint32_t hint);

/* Finds the oldest header that the key accepts, and removes it if `take` is set. */
bool overflow_search(struct hashed *unexpected, const struct match_entry *key, bool take,
                     struct match_entry *header);

#endif
