#include "host/match/overflow.h"

#include <sys/mman.h>

#include "host/base/error.h"

enum { FIRST_CAPACITY = 64, KEPT_CAPACITY = 8192 };

struct hashed *table_create(enum hashed_kind kind, uint32_t capacity)
{
    void *memory = mmap(NULL, hashed_size(kind, capacity), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : hashed_init(memory, kind, capacity);
}

void table_destroy(struct hashed *table)
{
    if (table)
        munmap(table, hashed_size(table->kind, table->capacity));
}

ASIDE int overflow_grow(struct hashed **table, size_t entries)
{
    if (entries > HASHED_MAX_CAPACITY)
        return FAIL(WEIR_ELIMIT, "a match list holds at most %u entries; receive some messages",
                    HASHED_MAX_CAPACITY);
    uint32_t capacity = FIRST_CAPACITY;
    while (capacity < entries)
        capacity *= 2;
    struct hashed *grown = table_create((*table)->kind, capacity);
    if (!grown)
        return FAIL(WEIR_ENOMEM, "out of memory for a match list of %zu entries", entries);
    /* A table that had to grow is about to be used all over. */
    madvise(grown, hashed_size(grown->kind, capacity), MADV_HUGEPAGE);
    hashed_move(grown, *table);
    table_destroy(*table);
    *table = grown;
    return WEIR_OK;
}

bool overflow_shrink(struct hashed **table)
{
    const struct hashed *old = *table;
    if (old->capacity <= KEPT_CAPACITY || old->count > old->capacity / 8)
        return false;
    struct hashed *shrunk =
        table_create(old->kind, (uint32_t)larger(2 * (size_t)old->count, FIRST_CAPACITY));
    if (!shrunk)
        return false;
    hashed_compact(shrunk, old);
    table_destroy(*table);
    *table = shrunk;
    return true;
}

bool overflow_search(struct hashed *unexpected, const struct match_entry *key, bool take,
                     struct match_entry *header)
{
    const uint32_t slot = unexpected->count ? hashed_find_header(unexpected, key) : HASHED_NONE;
    if (slot == HASHED_NONE)
        return false;
    *header = unexpected->nodes[slot].entry;
    if (take)
        hashed_remove_header(unexpected, slot);
    return true;
}
