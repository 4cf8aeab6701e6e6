/* Registration for the layers above: which memory is pinned, when, and within what budget. */
#ifndef WEIR_MEMORY_H
#define WEIR_MEMORY_H

#include "host/transport/transport.h"

enum memory_policy { MEMORY_CACHE, MEMORY_HELPER };

struct memory_config {
    enum memory_policy policy;
    uint64_t limit;      /* the most that the process may pin; 0 leaves it to `ulimit -l` */
    int64_t helper_core; /* negative: unbound */
};

/* The registrations of one transport. One thread at a time uses it. */
struct memory_domain;

int memory_open(struct transport *transport, const struct memory_config *config,
                struct memory_domain **domain);
void memory_close(struct memory_domain *domain);

/*
 * Lends a region that covers the range with at least `access` (enum transport_access), and whose
 * pages are those behind the range now. WEIR_ELIMIT if it does not fit the budget.
 */
int memory_acquire(struct memory_domain *domain, const void *address, size_t length,
                   unsigned access, const struct transport_region **region);
void memory_release(struct memory_domain *domain, const struct transport_region *region);

#endif
