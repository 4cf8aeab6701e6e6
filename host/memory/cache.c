#include "host/memory/cache.h"

#include <stdlib.h>
#include <string.h>

#include "host/memory/pool.h"

static bool serves(const struct entry *entry, struct request request)
{
    uintptr_t start = smaller(entry->start, request.start), end = larger(entry->end, request.end);
    return !(request.access & ~entry->access) &&
           page_span(start, end) == page_span(entry->start, entry->end);
}

struct entry *cache_find(const struct memory_domain *domain, struct request request)
{
    /* The entry before may reach the request with the rest of its last page. */
    size_t at = index_search(domain, request.start);
    if (at < domain->count && serves(domain->index[at], request))
        return domain->index[at];
    return at > 0 && serves(domain->index[at - 1], request) ? domain->index[at - 1] : NULL;
}

static struct entry *new_entry(struct memory_domain *domain, struct request request)
{
    struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->domain = domain;
    entry->start = request.start;
    entry->end = request.end;
    entry->access = request.access;
    entry->unpin_at = domain->history ? 0 : NEVER;
    return entry;
}

static void set_loose(struct entry *entry)
{
    struct entry **head = &entry->domain->loose;
    entry->state |= ENTRY_STALE;
    entry->next = *head;
    entry->link = head;
    if (*head)
        (*head)->link = &entry->next;
    *head = entry;
}

struct entry *cache_loose(struct memory_domain *domain, struct request request)
{
    struct entry *entry = new_entry(domain, request);
    if (entry)
        set_loose(entry);
    return entry;
}

/* Leaves its place in the index to the caller. */
static void displace(struct entry *entry, struct entry *replacement)
{
    if (entry->domain->history)
        forecast_replace(entry->domain->history, entry, replacement);
    entry->indexed = false;
    set_loose(entry);
}

/* Replaces the places from `first` up to `last` by `room` new ones. */
static void resize_gap(struct memory_domain *domain, size_t first, size_t last, size_t room)
{
    ASSERT(domain->count - (last - first) + room <= MAX_ENTRIES);
    memmove(domain->index + first + room, domain->index + last,
            (domain->count - last) * sizeof(struct entry *));
    domain->count = domain->count - (last - first) + room;
}

void cache_drop(struct entry *entry)
{
    if (entry->indexed) {
        size_t at = index_search(entry->domain, entry->start);
        ASSERT(at < entry->domain->count && entry->domain->index[at] == entry);
        resize_gap(entry->domain, at, at + 1, 0);
        displace(entry, NULL);
    }
    while (entry->state & ENTRY_BUSY)
        pool_wait();
    pool_unpin(entry);
    ASSERT(entry->state == ENTRY_STALE);
    *entry->link = entry->next;
    if (entry->next)
        entry->next->link = entry->link;
    free(entry);
}

void cache_clear(struct memory_domain *domain)
{
    while (domain->count > 0)
        displace(domain->index[--domain->count], NULL);
    for (struct entry *entry = domain->loose, *next; entry; entry = next) {
        next = entry->next;
        entry->state &= ENTRY_USER - 1;
        cache_drop(entry);
    }
}

/* Drops a stale entry, or else the least recently used. False if all are in use. */
static bool make_place(struct memory_domain *domain)
{
    struct entry *victim = NULL;
    for (size_t i = 0; i < domain->count; i++) {
        struct entry *entry = domain->index[i];
        if (entry->state >= ENTRY_USER)
            continue;
        if (!victim || entry->state & ENTRY_STALE || entry->used_at < victim->used_at)
            victim = entry;
        if (entry->state & ENTRY_STALE)
            break;
    }
    if (victim)
        cache_drop(victim);
    return victim;
}

/* Widens a new entry over those that it overlaps, unless that would crowd the budget. */
static void absorb(struct entry *entry, struct entry *const *others, size_t count)
{
    struct request whole = {entry->start, entry->end, entry->access};
    for (size_t i = 0; i < count; i++) {
        if (others[i]->state & ENTRY_STALE)
            continue;
        whole.start = smaller(whole.start, others[i]->start);
        whole.end = larger(whole.end, others[i]->end);
        whole.access |= others[i]->access;
    }
    size_t size = page_span(whole.start, whole.end);
    if (size > page_span(entry->start, entry->end) && size > pool_budget() / 2)
        return;
    entry->start = whole.start;
    entry->end = whole.end;
    entry->access = whole.access;
}

/*
 * The lock is held from the look at the old entries until the new one is in the index, so a change
 * to their memory marks either them or it. Returns those displaced entries that have no user.
 */
static size_t insert(struct entry *entry, bool merge, struct entry **unused)
{
    struct memory_domain *domain = entry->domain;
    size_t first = index_search(domain, entry->start), last = first, count = 0;
    while (last < domain->count && domain->index[last]->start < entry->end)
        last++;
    if (merge)
        absorb(entry, domain->index + first, last - first);
    for (size_t i = first; i < last; i++) {
        displace(domain->index[i], entry);
        if (domain->index[i]->state < ENTRY_USER)
            unused[count++] = domain->index[i];
    }
    resize_gap(domain, first, last, 1);
    domain->index[first] = entry;
    entry->indexed = true;
    return count;
}

struct entry *cache_enter(struct memory_domain *domain, struct request request, bool merge)
{
    if (domain->count == MAX_ENTRIES && !make_place(domain))
        return cache_loose(domain, request);
    struct entry *entry = new_entry(domain, request);
    struct entry **unused = malloc((domain->count + 1) * sizeof(struct entry *));
    if (entry && unused) {
        pool_catch_up();
        for (size_t count = insert(entry, merge, unused); count > 0;)
            cache_drop(unused[--count]);
    } else {
        free(entry);
        entry = NULL;
    }
    free(unused);
    return entry;
}
