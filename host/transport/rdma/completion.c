#include "host/transport/rdma/completion.h"

#include <string.h>

/* Its credit has been set aside since the read was posted. */
static void notify(struct rdma_peer *peer, const struct transport_operation *operation)
{
    peer->notices--;
    if (peer->stage >= RDMA_STOPPING)
        return;
    rdma_post_notice(peer, operation->immediate);
    peer->used++;
    if (operation->flags & TRANSPORT_URGENT && peer->ready)
        rdma_watch(peer);
}

void rdma_retire(struct rdma_link *link, const struct rdma_record *record)
{
    struct rdma_peer *peer = record->peer;
    struct transport_operation *operation = record->operation;
    if (record->purpose == RDMA_FOR_ATOMIC)
        memcpy(&operation->result, rdma_send_buffer(link->rdma, record->buffer), sizeof(uint64_t));
    if (record->buffer) {
        rdma_free_send_buffer(link->rdma, record->buffer);
        ASSERT(link->buffers);
        link->buffers--;
    }
    if (!peer)
        return;
    if (record->purpose == RDMA_FOR_PROBE) {
        rdma_probe_returned(peer);
    } else if (record->purpose == RDMA_FOR_FIN) {
        rdma_peer_fail(peer, WEIR_ECLOSED, "it has closed the connection");
    } else if (record->purpose <= RDMA_FOR_ATOMIC) {
        ASSERT(peer->operations);
        peer->operations--;
        if (record->purpose == RDMA_FOR_NOTICE)
            notify(peer, operation);
        if (operation)
            operation->done(operation, WEIR_OK);
    }
}

bool rdma_is_refusal(enum ibv_wc_status status)
{
    return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
           status == IBV_WC_REM_OP_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR;
}

/*
 * Whether it is certain that nothing behind the failed request was executed. A read meets a bad
 * local buffer only when its response comes, and by then later requests have left.
 */
static bool stopped_cleanly(const struct rdma_record *record, enum ibv_wc_status status)
{
    return rdma_is_refusal(status) ||
           (status == IBV_WC_LOC_PROT_ERR && record->purpose == RDMA_FOR_OPERATION);
}

static int explain(const struct rdma_record *record, enum ibv_wc_status status,
                   const char **meaning)
{
    bool operation = record->purpose <= RDMA_FOR_ATOMIC;
    bool misaligned = record->purpose == RDMA_FOR_ATOMIC && record->operation->remote % 8;
    *meaning = "the peer has died, or has dropped the connection";
    if (status == IBV_WC_RETRY_EXC_ERR) {
        *meaning =
            "the peer has died, or the network to it was out for longer than --retry-timeout";
    } else if (operation && (status == IBV_WC_REM_ACCESS_ERR || misaligned)) {
        *meaning = "the peer refused an access: a wrong key, right, range or alignment";
        return WEIR_EACCESS;
    } else if (operation && status == IBV_WC_LOC_PROT_ERR) {
        *meaning = "the local buffer lies outside its region, or the region lacks a right";
        return WEIR_EACCESS;
    } else if (!rdma_is_refusal(status) && status != IBV_WC_WR_FLUSH_ERR) {
        *meaning = "the card failed a request; see the kernel's log";
        return WEIR_ESYSTEM;
    }
    return WEIR_EPEER;
}

static void blame(struct rdma_peer *peer, int status, const char *meaning,
                  struct rdma_completion completion)
{
    rdma_peer_fail(peer, status, "%s (%s, vendor code %#x)", meaning,
                   ibv_wc_status_str(completion.status), completion.vendor_status);
}

void rdma_link_failed(struct rdma_link *link, struct rdma_completion completion)
{
    while (link->posted - link->retired > 1 &&
           link->records[link->retired % RDMA_LINK_DEPTH].position != completion.position)
        rdma_retire_oldest(link->rdma, link);
    struct rdma_record failed = {.purpose = RDMA_FOR_MESSAGE};
    if (link->retired != link->posted)
        failed = link->records[link->retired % RDMA_LINK_DEPTH];

    const char *meaning;
    int status = explain(&failed, completion.status, &meaning);
    if (failed.peer && (failed.purpose != RDMA_FOR_CHECK || rdma_is_refusal(completion.status)))
        blame(failed.peer, status, meaning, completion);
    /* Silence is the whole node's, and only a shared link can be replaced. */
    bool fatal = completion.status == IBV_WC_RETRY_EXC_ERR || !link->replaceable;
    for (struct rdma_peer *peer = LIST_FIRST(&link->members); fatal && peer;
         peer = LIST_NEXT(peer, link_sibling))
        if (peer->linked || !link->replaceable)
            blame(peer, status, meaning, completion);
    for (uint32_t count = link->retired;
         !stopped_cleanly(&failed, completion.status) && count != link->posted; count++) {
        const struct rdma_record *record = &link->records[count % RDMA_LINK_DEPTH];
        if (record->peer && record->purpose != RDMA_FOR_PROBE && record->purpose != RDMA_FOR_CHECK)
            blame(record->peer, WEIR_EPEER, "the queue pair to its node failed", completion);
    }
    rdma_link_kill(link);
}

void rdma_link_time_out(struct rdma_link *link)
{
    uint16_t oldest = link->records[link->retired % RDMA_LINK_DEPTH].position;
    rdma_link_failed(
        link, (struct rdma_completion){.position = oldest, .status = IBV_WC_RESP_TIMEOUT_ERR});
}

int rdma_drain_completions(struct rdma *rdma)
{
    int done = 0;
    for (struct rdma_completion completion;
         done < RDMA_MOST_WORK && rdma->path->next_completion(rdma, &completion); done++)
        rdma_complete(rdma, completion);
    return done;
}
