/* What all domains of a process share: the lock, the budget, and the act of pinning. */
#ifndef WEIR_MEMORY_POOL_H
#define WEIR_MEMORY_POOL_H

#include "host/memory/domain.h"

/* These need no lock. */

void pool_lock(void);
void pool_unlock(void);
/* In a new child process: forgets all that the parent had. */
void pool_reset(void);
bool pool_inherited(const struct memory_domain *domain);
/* The bytes of the pages that a range touches. */
size_t page_span(uintptr_t start, uintptr_t end);
/* An estimate of the time to pin the entry. */
uint64_t pool_cost(const struct entry *entry);
/* Whether every change to the address space that the watcher has logged is applied. */
bool pool_up_to_date(void);
/* Unpins idle memory until the budget, which may have shrunk, holds again. Takes the lock. */
void pool_trim(void);

/* These need the lock. */

void pool_add(struct memory_domain *domain);
void pool_remove(struct memory_domain *domain);
struct memory_domain *pool_domains(void);
/* Marks the entries that logged changes have made stale. */
void pool_catch_up(void);
size_t pool_budget(void);
size_t pool_piece(void);
void pool_unreserve(size_t size);
void pool_read_counters(struct memory_counters *counters);

/* These need the lock, and may let go of it for a while. */

/* Waits until some entry stops being busy. */
void pool_wait(void);
int pool_reserve(size_t size);
/* For an entry that is neither pinned nor busy. Evicts others to make room. */
int pool_pin(struct entry *entry, unsigned users);
/* Does nothing unless the entry is pinned and has no user. */
void pool_unpin(struct entry *entry);

#endif
