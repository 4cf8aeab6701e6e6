/* What the engine asks of a match table. The hashed C table and the RTL unit both provide it. */
#ifndef WEIR_ENGINE_TABLE_H
#define WEIR_ENGINE_TABLE_H

#include <stdbool.h>
#include <stdint.h>

#define MATCH_ANY_SOURCE UINT64_C(0)

/* A receive's key, or a message's header. A header names its source and ignores no bit. */
struct match_entry {
    uint64_t tag;
    uint64_t ignore;
    uint64_t source;
    uint64_t cookie; /* the caller's name for the entry; never compared by a match */
};

static inline bool match_accepts(const struct match_entry *key, const struct match_entry *header)
{
    return ((key->tag ^ header->tag) & ~key->ignore) == 0 &&
           (key->source == MATCH_ANY_SOURCE || key->source == header->source);
}

/*
 * One list, ordered by age. A posted list holds keys and is searched with a header; an unexpected
 * list holds headers and is searched with a key. Of several matches the oldest wins. The caller
 * counts the entries and never inserts into a full list.
 */
struct match_list_ops {
    void (*insert)(void *list, const struct match_entry *entry);
    /* Removes the oldest match and copies it to `found`. */
    bool (*take)(void *list, const struct match_entry *query, struct match_entry *found);
    /* The same, but leaves it listed. */
    bool (*peek)(void *list, const struct match_entry *query, struct match_entry *found);
    /* Removes the entry that equals `entry`. Cookies are unique within a list. */
    bool (*cancel)(void *list, const struct match_entry *entry);
    /* Removes the oldest entry and copies it to `found`. */
    bool (*evict)(void *list, struct match_entry *found);
};

struct match_list {
    const struct match_list_ops *ops;
    void *state;
    uint32_t capacity;
};

#endif
