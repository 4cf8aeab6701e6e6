/*
 * Registration for the layers above: which memory is pinned, when, and within what budget.
 * docs/internals.md has the design. Where a transport pins nothing, every call passes through.
 */
#ifndef WEIR_MEMORY_H
#define WEIR_MEMORY_H

#include "host/transport/transport.h"

enum memory_policy { MEMORY_CACHE, MEMORY_HELPER };

struct memory_config {
    enum memory_policy policy;
    uint64_t limit;      /* the most that the process may pin; 0 leaves it to `ulimit -l` */
    int64_t helper_core; /* negative: unbound */
    bool unwatched;      /* use no userfaultfd, and so cache nothing */
};

/* The registrations of one transport. One thread at a time uses it, except where a call says so. */
struct memory_domain;

int memory_open(struct transport *transport, const struct memory_config *config,
                struct memory_domain **domain);
/* Before the transport closes. Where it pins, this also ends regions that are still lent. */
void memory_close(struct memory_domain *domain);

/* Why nothing can be cached although the domain's config asks for that; else NULL. */
const char *memory_obstacle(const struct memory_domain *domain);

/*
 * Lends a region that covers the range with at least `access` (enum transport_access), and whose
 * pages are those behind the range now. It may cover more, and its key may outlive the loan.
 * WEIR_ELIMIT if it does not fit the budget beside the regions in use.
 */
int memory_acquire(struct memory_domain *domain, const void *address, size_t length,
                   unsigned access, const struct transport_region **region);
void memory_release(struct memory_domain *domain, const struct transport_region *region);

/* Of a region on loan that is not empty, where the transport pins. */
bool memory_is_writable(const struct transport_region *region);

/* Hints change only how long things take. The range must be the caller's during the call. */
void memory_expect(struct memory_domain *domain, const void *address, size_t length,
                   uint64_t delay_ns);
void memory_done(struct memory_domain *domain, const void *address, size_t length);

/* Any thread may make the calls below, at any time. */

/* What the process may pin in all, in whole pages; SIZE_MAX if there is no bound. */
size_t memory_budget(struct memory_domain *domain);
/* The largest piece worth asking for after WEIR_ELIMIT: several fit at once. Never zero. */
size_t memory_piece(struct memory_domain *domain);

/* A part of the budget that is set aside, so that pins within it need not compete for room. */
struct memory_share {
    size_t size, used; /* host/memory's own */
};

int memory_reserve(struct memory_domain *domain, size_t size, struct memory_share *share);
/* After its last pin has ended. */
void memory_unreserve(struct memory_domain *domain, struct memory_share *share);

/*
 * Registers exactly this range with exactly this access, past the cache, at the price of the pages
 * that it touches: from `share`, or from the common budget if that is NULL. The caller keeps the
 * range mapped. On return from memory_unpin() the key is dead.
 */
int memory_pin(struct memory_domain *domain, struct memory_share *share, void *address,
               size_t length, unsigned access, const struct transport_region **region);
void memory_unpin(struct memory_domain *domain, const struct transport_region *region);

struct memory_counters {
    /* Of the whole process. The mean is over the time since its first registration. */
    uint64_t registered_bytes, registered_peak_bytes, registered_mean_bytes;
    /* Of this domain. */
    uint64_t registrations;
    uint64_t registrations_waited; /* memory_acquire() made them, or waited for the helper to */
    uint64_t registration_wait_ns; /* all the time that loans spent off the fast path */
    uint64_t registration_hits;
};

void memory_read_counters(struct memory_domain *domain, struct memory_counters *counters);

#endif
