/*
 * Links and inlets. An error stops a whole queue pair, though under XRC it concerns one member; the
 * others move to a new link, and take along the work that was never executed.
 */
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/rdma/hot.h"

/* How long peers wait for a link whose first member does not answer. */
#define FOUNDER_PATIENCE (500 * MILLISECOND)

static int create_link(struct rdma_peer *peer, struct rdma_link **created)
{
    struct rdma *rdma = peer->rdma;
    struct rdma_link *link = calloc(1, rdma->path->link_size);
    if (!link)
        return FAIL(WEIR_ENOMEM, "out of memory for a queue pair");
    link->rdma = rdma;
    struct ibv_qp_init_attr_ex attributes = {
        .qp_type = rdma->xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC,
        .send_cq = rdma->completions,
        .recv_cq = rdma->xrc ? NULL : rdma->arrivals,
        .srq = rdma->xrc ? NULL : rdma->receive_queue,
        .cap = {.max_send_wr = smaller(RDMA_LINK_DEPTH, rdma_deepest_queue(rdma)),
                .max_send_sge = 2},
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rdma->protection,
    };
    if (!rdma->path->open_link(link, &attributes)) {
        int status = rdma_port_error(&rdma->port, "create a queue pair");
        free(link);
        return status;
    }
    link->since = now_ns();
    link->domain = rdma->profile.domain ? peer->profile.domain : 0;
    link->route = peer->route;
    link->sequence = random_word() & WIRE_NUMBER_MASK;
    rdma_map_add(&rdma->links_by_number, &link->entry, link->queue_pair->qp_num);
    LIST_INSERT_HEAD(&rdma->links, link, sibling);
    *created = link;
    return WEIR_OK;
}

static struct rdma_link *find_link(const struct rdma_peer *peer)
{
    struct rdma_link *young = NULL;
    if (!peer->profile.domain)
        return NULL;
    for (struct rdma_link *link = LIST_FIRST(&peer->rdma->links); link;
         link = LIST_NEXT(link, sibling)) {
        if (link->domain != peer->profile.domain ||
            memcmp(link->route.address, peer->route.address, sizeof link->route.address) != 0)
            continue;
        if (link->target)
            return link;
        if (now_ns() - link->since < FOUNDER_PATIENCE)
            young = link;
    }
    return young;
}

int rdma_link_choose(struct rdma_peer *peer)
{
    struct rdma_link *link = find_link(peer);
    if (link && !link->target)
        return WEIR_OK;
    int status = link ? WEIR_OK : create_link(peer, &link);
    if (status)
        return status;
    peer->link = link;
    LIST_INSERT_HEAD(&link->members, peer, link_sibling);
    return WEIR_OK;
}

bool rdma_link_is_shared(const struct rdma_link *link)
{
    return LIST_NEXT(LIST_FIRST(&link->members), link_sibling) != NULL;
}

static void detach(struct rdma_peer *peer)
{
    LIST_REMOVE(peer, link_sibling);
    peer->link = NULL;
    peer->linked = false;
    rdma_peer_refresh(peer);
    rdma_make_busy(peer);
}

static bool keep_for_replay(struct rdma_link *link, const struct rdma_record *record)
{
    struct rdma_peer *peer = record->peer;
    if (!peer || peer->stage >= RDMA_STOPPING)
        return false;
    struct rdma_replay *replay = malloc(sizeof *replay);
    if (!replay) {
        rdma_peer_fail(peer, WEIR_ENOMEM, "out of memory while replacing a queue pair");
        return false;
    }
    replay->next = peer->replay;
    replay->record = *record;
    link->rdma->path->save(link, record->position, replay->saved);
    peer->replay = replay;
    return true;
}

/* Its records go on counting as work until it is buried, since the card still flushes them. */
static void kill_link(struct rdma_link *link)
{
    struct rdma *rdma = link->rdma;
    if (link->target)
        rdma_halt_queue_pair(link->queue_pair);
    for (uint32_t count = link->posted; count != link->retired; count--) {
        const struct rdma_record *record = &link->records[(count - 1) % RDMA_LINK_DEPTH];
        if (!keep_for_replay(link, record))
            rdma_take_back(rdma, record);
    }
    while (!LIST_EMPTY(&link->members))
        detach(LIST_FIRST(&link->members));
    rdma_map_remove(&rdma->links_by_number, &link->entry);
    LIST_REMOVE(link, sibling);
    LIST_INSERT_HEAD(&rdma->dead_links, link, sibling);
    link->since = now_ns();
}

void rdma_link_leave(struct rdma_peer *peer)
{
    struct rdma_link *link = peer->link;
    if (!rdma_link_is_shared(link)) {
        kill_link(link);
        return;
    }
    for (uint32_t count = link->retired; count != link->posted; count++)
        if (link->records[count % RDMA_LINK_DEPTH].peer == peer)
            link->records[count % RDMA_LINK_DEPTH].peer = NULL;
    detach(peer);
}

static bool is_refusal(enum ibv_wc_status status)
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
    return is_refusal(status) ||
           (status == IBV_WC_LOC_PROT_ERR && record->purpose == RDMA_FOR_OPERATION);
}

static int explain(const struct rdma_record *record, enum ibv_wc_status status,
                   const char **meaning)
{
    bool operation = record->purpose <= RDMA_FOR_ATOMIC;
    bool misaligned = record->purpose == RDMA_FOR_ATOMIC && record->operation->remote % 8;
    *meaning = "the peer has died, or has dropped the connection";
    if (status == IBV_WC_RETRY_EXC_ERR) {
        *meaning = "the peer has died, or the network to it has failed";
    } else if (status == IBV_WC_RNR_RETRY_EXC_ERR) {
        *meaning = "the peer has no receive buffer where it promised one";
    } else if (operation && (status == IBV_WC_REM_ACCESS_ERR || misaligned)) {
        *meaning = "the peer refused an access: a wrong key, right, range or alignment";
        return WEIR_EACCESS;
    } else if (operation && status == IBV_WC_LOC_PROT_ERR) {
        *meaning = "the local buffer lies outside its region, or the region lacks a right";
        return WEIR_EACCESS;
    } else if (!is_refusal(status) && status != IBV_WC_WR_FLUSH_ERR) {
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
    if (failed.peer)
        blame(failed.peer, status, meaning, completion);
    /* Silence is the whole node's, and only a shared link can be replaced. */
    bool fatal = completion.status == IBV_WC_RETRY_EXC_ERR || !link->rdma->profile.domain;
    for (struct rdma_peer *peer = LIST_FIRST(&link->members); fatal && peer;
         peer = LIST_NEXT(peer, link_sibling))
        if (peer->linked || !link->rdma->profile.domain)
            blame(peer, status, meaning, completion);
    for (uint32_t count = link->retired;
         !stopped_cleanly(&failed, completion.status) && count != link->posted; count++) {
        const struct rdma_record *record = &link->records[count % RDMA_LINK_DEPTH];
        if (record->peer && record->purpose != RDMA_FOR_PROBE)
            blame(record->peer, WEIR_EPEER, "the queue pair to its node failed", completion);
    }
    kill_link(link);
}

void rdma_link_time_out(struct rdma_link *link)
{
    uint16_t oldest = link->records[link->retired % RDMA_LINK_DEPTH].position;
    rdma_link_failed(
        link, (struct rdma_completion){.position = oldest, .status = IBV_WC_RESP_TIMEOUT_ERR});
}

void rdma_links_bury(struct rdma *rdma, uint64_t dead_before)
{
    for (struct rdma_link *link = LIST_FIRST(&rdma->dead_links), *next; link; link = next) {
        next = LIST_NEXT(link, sibling);
        if (link->since >= dead_before)
            continue;
        LIST_REMOVE(link, sibling);
        rdma->work -= link->posted - link->retired;
        ibv_destroy_qp(link->queue_pair);
        rdma_uncount(link->pinned);
        free(link);
    }
}

/* A target speaks for one sender, so no two connections may claim it. */
static struct ibv_qp *hold_target(struct rdma *rdma, const struct wire_offer *offer)
{
    if (!rdma->profile.domain || rdma_map_find(&rdma->inlets_by_number, offer->target))
        return NULL;
    return rdma_hold_target(rdma, offer->target, offer->queue_pair);
}

static int make_target(struct rdma_peer *peer, const struct wire_offer *offer,
                       struct ibv_qp **target)
{
    struct rdma *rdma = peer->rdma;
    *target = offer->target ? hold_target(rdma, offer) : rdma_create_target(rdma);
    if (offer->target ||
        (*target && rdma_join_queue_pair(rdma, *target, &peer->route, &peer->profile, offer, 0)))
        return WEIR_OK;
    int status = rdma_port_error(&rdma->port, "connect an XRC queue pair");
    if (*target)
        ibv_destroy_qp(*target);
    return status;
}

/* An RC queue pair is link and inlet at once. */
static int join_link(struct rdma_peer *peer, const struct wire_offer *offer)
{
    if (!peer->link && !rdma_offer(peer))
        return peer->status;
    struct rdma_link *link = peer->link;
    if (!rdma_join_queue_pair(peer->rdma, link->queue_pair, &peer->route, &peer->profile, offer,
                              link->sequence))
        return rdma_port_error(&peer->rdma->port, "connect a queue pair");
    link->target = offer->queue_pair;
    return WEIR_OK;
}

int rdma_inlet_open(struct rdma_peer *peer, const struct wire_offer *offer, uint32_t *target)
{
    struct rdma *rdma = peer->rdma;
    struct rdma_inlet *inlet = calloc(1, sizeof *inlet);
    if (!inlet)
        return FAIL(WEIR_ENOMEM, "out of memory for a connection");
    int status = rdma->xrc ? make_target(peer, offer, &inlet->target) : join_link(peer, offer);
    if (status || (rdma->xrc && !inlet->target)) {
        free(inlet);
        return status;
    }
    *target = (rdma->xrc ? inlet->target : peer->link->queue_pair)->qp_num;
    inlet->peer = peer;
    inlet->borrowed = rdma->xrc && offer->target;
    inlet->older = peer->inlet;
    peer->inlet = inlet;
    rdma_map_add(&rdma->inlets_by_number, &inlet->entry, *target);
    return WEIR_OK;
}

void rdma_inlets_close(struct rdma *rdma, struct rdma_inlet **inlets)
{
    while (*inlets) {
        struct rdma_inlet *inlet = *inlets;
        *inlets = inlet->older;
        rdma_map_remove(&rdma->inlets_by_number, &inlet->entry);
        if (inlet->borrowed)
            rdma_release_target(inlet->target);
        else if (inlet->target)
            ibv_destroy_qp(inlet->target);
        free(inlet);
    }
}
