/* The reference: a match list as an array, searched from its oldest entry. */
#ifndef WEIR_TESTS_ENGINE_PLAIN_H
#define WEIR_TESTS_ENGINE_PLAIN_H

#include <stddef.h>
#include <string.h>

#include "engine/table.h"

enum { PLAIN_CAPACITY = 1024, PLAIN_NONE = -1 };

struct plain {
    int count;
    struct match_entry entries[PLAIN_CAPACITY];
};

/* Not match_accepts(), which is under test too. */
static inline bool plain_accepts(const struct match_entry *key, const struct match_entry *header)
{
    return (key->tag | key->ignore) == (header->tag | key->ignore) &&
           (key->source == header->source || key->source == MATCH_ANY_SOURCE);
}

static inline void plain_append(struct plain *list, struct match_entry entry)
{
    list->entries[list->count++] = entry;
}

static inline struct match_entry plain_remove(struct plain *list, int place)
{
    const struct match_entry entry = list->entries[place];
    memmove(&list->entries[place], &list->entries[place + 1],
            (size_t)(--list->count - place) * sizeof entry);
    return entry;
}

/* These return a place, or PLAIN_NONE. */

static inline int plain_find(const struct plain *list, bool holds_keys,
                             const struct match_entry *query)
{
    for (int place = 0; place < list->count; place++)
        if (holds_keys ? plain_accepts(&list->entries[place], query)
                       : plain_accepts(query, &list->entries[place]))
            return place;
    return PLAIN_NONE;
}

static inline int plain_find_cookie(const struct plain *list, uint64_t cookie)
{
    int place = list->count - 1;
    while (place != PLAIN_NONE && list->entries[place].cookie != cookie)
        place--;
    return place;
}

#endif
