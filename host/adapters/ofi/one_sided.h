/* What FI_RMA and FI_ATOMIC share. Every access completes once it has taken effect. */
#ifndef WEIR_OFI_ONE_SIDED_H
#define WEIR_OFI_ONE_SIDED_H

#include "endpoint_state.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <weir_rma.h>

/* The operation flags that are served. */
#define ACCESS_FLAGS (SEND_FLAGS & ~(FI_MATCH_COMPLETE | FI_REMOTE_CQ_DATA))

struct target {
    fi_addr_t address;
    uint64_t key, offset;
};

extern struct fi_ops_rma rma_operations;
extern struct fi_ops_atomic atomic_operations;

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op operation,
                 struct fi_atomic_attr *attributes, uint64_t flags);

/* Weir's flags for fi_inject_write() and fi_inject_atomic(): counted, but with no entry. */
static inline uint32_t injected_flags(const struct endpoint *endpoint)
{
    uint32_t quiet = endpoint->write.counter ? 0 : WEIR_QUIET;
    return side_flags(&endpoint->write, FI_INJECT) | STATE_SILENT | quiet;
}

/* Takes the domain's lock, and finds the peer. After an error, the lock is not held. */
static inline int access_begin(struct endpoint *endpoint, fi_addr_t address, weir_peer *peer)
{
    domain_lock(endpoint->domain);
    endpoint->just_drained = false;
    *peer = peer_at(&endpoint->map, address);
    int error = !endpoint->enabled ? -FI_EOPBADSTATE : *peer == NO_PEER ? -FI_EINVAL : 0;
    if (UNLIKELY(error))
        domain_unlock(endpoint->domain);
    return error;
}

/* `status` is what Weir's call returned. */
static inline int access_end(struct endpoint *endpoint, int status)
{
    domain_unlock(endpoint->domain);
    return UNLIKELY(status < 0) ? errors_of_call(status) : 0;
}

#endif
