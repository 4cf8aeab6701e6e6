/* A domain's entries: finding, merging and dropping them. */
#ifndef WEIR_MEMORY_CACHE_H
#define WEIR_MEMORY_CACHE_H

#include "host/memory/domain.h"

struct request {
    uintptr_t start, end;
    unsigned access;
};

/* For the owner; needs no lock. The entry whose pages would serve the request, in any state. */
struct entry *cache_find(const struct memory_domain *domain, struct request request);

/* The rest need the pool's lock, and may let go of it for a while. */

/*
 * For the owner. An entry in the index for a watched range, not busy and perhaps not pinned. With
 * `merge` it also covers the entries that it displaces. NULL if memory ran out.
 */
struct entry *cache_enter(struct memory_domain *domain, struct request request, bool merge);
/* A new entry, unpinned, that no search will find. NULL if memory ran out. */
struct entry *cache_loose(struct memory_domain *domain, struct request request);
/* Unpins and frees an entry that has no user. Only the owner may pass one that is in the index. */
void cache_drop(struct entry *entry);
/* Drops every entry, in use or not. */
void cache_clear(struct memory_domain *domain);

#endif
