/* What follows when the card reports on work that was posted. No handler runs but done(). */
#ifndef WEIR_TRANSPORT_RDMA_COMPLETION_H
#define WEIR_TRANSPORT_RDMA_COMPLETION_H

#include "host/transport/rdma/parts.h"

/* Retires the link's oldest record, and returns its position. */
RDMA_INLINE uint16_t rdma_retire_oldest(struct rdma *rdma, struct rdma_link *link)
{
    ASSERT(link->retired != link->posted && rdma->work);
    const struct rdma_record *record = &link->records[link->retired++ % RDMA_LINK_DEPTH];
    uint16_t position = record->position;
    struct transport_operation *operation = record->operation;
    rdma->work--;
    if (LIKELY(record->purpose == RDMA_FOR_OPERATION && !record->buffer && operation)) {
        ASSERT(record->peer && record->peer->operations);
        record->peer->operations--;
        operation->done(operation, WEIR_OK);
    } else {
        rdma_retire(link, record);
    }
    return position;
}

RDMA_INLINE void rdma_complete(struct rdma *rdma, struct rdma_completion completion)
{
    struct rdma_entry *entry = rdma_map_find(&rdma->links_by_number, completion.queue_pair);
    if (UNLIKELY(!entry))
        return; /* a dead link's */
    struct rdma_link *link = CONTAINER_OF(entry, struct rdma_link, entry);
    if (UNLIKELY(completion.status != IBV_WC_SUCCESS)) {
        rdma_link_failed(link, completion);
        return;
    }
    while (link->retired != link->posted && rdma_retire_oldest(rdma, link) != completion.position)
        continue;
}

#endif
