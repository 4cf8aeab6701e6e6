/* The inside of a domain, shared by the files of this folder. */
#ifndef WEIR_MEMORY_DOMAIN_H
#define WEIR_MEMORY_DOMAIN_H

#include <stdatomic.h>

#include "host/base/base.h"
#include "host/memory/forecast.h"
#include "host/memory/memory.h"

#define NEVER UINT64_MAX

enum { MAX_ENTRIES = 4096 };

/*
 * An entry's state. The owner adds a user without a lock, but only to an entry that is PINNED and
 * nothing else; others take PINNED away only from one without users. Both do it by
 * compare-and-swap, so one of them wins. Flags change only under the pool's lock. Setting PINNED
 * publishes `region`.
 */
enum entry_state {
    ENTRY_PINNED = 1,
    ENTRY_BUSY = 2,  /* a thread is pinning or unpinning it, and has let go of the lock meanwhile */
    ENTRY_STALE = 4, /* never to be lent or pinned again */
    ENTRY_USER = 8,  /* one loan; the higher bits count them */
};

/* A range of memory that is pinned, or has been. All atomics here are sequentially consistent. */
struct entry {
    struct transport_region region; /* what callers borrow: a copy of *registration */
    _Atomic uint64_t state;
    uintptr_t start, end; /* the bytes that were asked for */
    unsigned access;
    bool exact;   /* registered to the byte, not in whole pages */
    bool indexed; /* else it is on its domain's loose list */
    struct memory_domain *domain;
    struct memory_share *share;
    struct transport_region *registration;
    struct entry *next, **link; /* the loose list */

    /* The owner writes these, and other threads read them as advice. */
    _Atomic uint64_t used_at;
    _Atomic uint64_t unpin_at;
    _Atomic uint64_t wanted_from, wanted_until; /* a use is expected: have it pinned meanwhile */

    uint64_t tried_for; /* the helper's: the `wanted_from` that it last acted on */
    struct usage usage;
};

/* "The owner" is whichever thread is using the domain. */
struct memory_domain {
    struct transport *transport;
    bool pins;
    struct memory_config config;
    unsigned generation; /* of the pool; a child process has another */
    struct memory_domain *next;

    /*
     * Sorted, and no two share a byte. Only the owner changes it, under the pool's lock, so the
     * owner reads it freely and others read it under the lock. Only the owner frees its entries.
     */
    struct entry **index;
    size_t count;
    struct entry *loose; /* in use but not in the index; under the lock */
    struct history *history;

    uint64_t registrations, waited, wait_ns; /* under the lock */
    _Atomic uint64_t hits;                   /* relaxed; only the owner writes */
};

/* The position of the first entry that ends after `address`. */
static inline size_t index_search(const struct memory_domain *domain, uintptr_t address)
{
    size_t low = 0, high = domain->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (domain->index[middle]->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
