/*
 * The libfabric provider: libfabric's objects, as a thin adapter over weir.h.
 *
 * A libfabric endpoint is one Weir endpoint. Weir matches; the provider translates addresses and
 * flags on the way down, and sorts completions into queues and counters on the way up.
 */
#ifndef WEIR_OFI_PROVIDER_H
#define WEIR_OFI_PROVIDER_H

#include "host/base/base.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <weir.h>

#define PROVIDER_NAME "weir"

struct fabric {
    struct fid_fabric handle;
    atomic_size_t children; /* only counted: it orders nothing */
};

/* Everything in a domain is under the domain's lock, or under the caller's if there is none. */
struct domain {
    struct fid_domain handle;
    bool locking; /* false under FI_THREAD_DOMAIN */
    pthread_mutex_t lock;
    atomic_int waiters; /* for the lock; only a hint: it orders nothing */
    struct fabric *fabric;
    struct endpoint *endpoints;
    enum fi_av_type vector_type;
    atomic_size_t children; /* only counted: it orders nothing */
};

void domain_await_lock(struct domain *domain);

static inline void domain_lock(struct domain *domain)
{
    if (UNLIKELY(domain->locking))
        domain_await_lock(domain);
}

/*
 * For a caller that polls in a loop. It stands back for any other thread, which it would starve:
 * the lock is not fair, and an idle poll may yield the core while it holds it.
 */
static inline bool domain_lock_if_unwanted(struct domain *domain)
{
    return LIKELY(!domain->locking) ||
           (domain->waiters == 0 && pthread_mutex_trylock(&domain->lock) == 0);
}

static inline void domain_unlock(struct domain *domain)
{
    if (UNLIKELY(domain->locking))
        pthread_mutex_unlock(&domain->lock);
}

/* libfabric calls through its tables unchecked, so every slot that Weir does not serve has this. */
ssize_t unsupported(void);
#define UNSUPPORTED ((void *)unsupported)

/* The base operations of an object that can only be closed. */
#define CLOSE_ONLY(function)                                                                       \
    {                                                                                              \
        .size = sizeof(struct fi_ops), .close = (function), .bind = UNSUPPORTED,                   \
        .control = UNSUPPORTED, .ops_open = UNSUPPORTED                                            \
    }

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **result);
int fabric_open(struct fi_fabric_attr *attributes, struct fid_fabric **result, void *context);
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                void *context);
int event_queue_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes,
                     struct fid_eq **result, void *context);

#endif
