/*
 * Links. An error stops a whole queue pair, though under XRC it concerns one member; the
 * others move to a new link, and take along the work that was never executed.
 */
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/rdma/parts.h"

/* How long peers wait for a link whose first member does not answer. */
#define FOUNDER_PATIENCE (500 * MILLISECOND)

/* With many links each carries little, so the later ones are short: their queue fits a page. */
enum { DEEP_LINKS = 32, SHALLOW_DEPTH = 16 };

static int create_link(struct rdma_peer *peer, struct rdma_link **created)
{
    struct rdma *rdma = peer->rdma;
    struct rdma_link *link = calloc(1, rdma->path->link_size);
    if (!link)
        return FAIL(WEIR_ENOMEM, "out of memory for a queue pair");
    link->rdma = rdma;
    link->posted = link->retired = FIRST_COUNT;
    const size_t depth = rdma->links_by_number.count < DEEP_LINKS ? RDMA_LINK_DEPTH : SHALLOW_DEPTH;
    struct ibv_qp_init_attr_ex attributes = {
        .qp_context = &link->flushed,
        .qp_type = rdma->xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC,
        .send_cq = rdma->completions,
        .recv_cq = rdma->xrc ? NULL : rdma->arrivals,
        .srq = rdma->xrc ? NULL : rdma->receive_queue,
        .cap = {.max_send_wr = smaller(depth, rdma_deepest_queue(rdma)), .max_send_sge = 2},
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rdma->protection,
    };
    if (!rdma->path->open_link(link, &attributes)) {
        int status = rdma_port_error(&rdma->port, "create a queue pair");
        free(link);
        return status;
    }
    link->since = now_ns();
    link->domain = rdma->xrc ? peer->profile.domain : 0;
    link->replaceable = link->domain != 0;
    link->route = peer->route;
    link->sequence = random_word() & WIRE_NUMBER_MASK;
    rdma_map_add(&rdma->links_by_number, &link->entry, link->queue_pair->qp_num);
    LIST_INSERT_HEAD(&rdma->links, link, sibling);
    *created = link;
    return WEIR_OK;
}

struct rdma_link *rdma_link_find(const struct rdma_peer *peer)
{
    struct rdma_link *young = NULL;
    if (!peer->profile.domain)
        return NULL;
    for (struct rdma_link *link = LIST_FIRST(&peer->rdma->links); link;
         link = LIST_NEXT(link, sibling)) {
        if (link->domain != peer->profile.domain || !wire_same_port(&link->route, &peer->route))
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
    ASSERT(!peer->link && !peer->linked);
    struct rdma_link *link = rdma_link_find(peer);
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
    if (!peer || peer->stage >= RDMA_STOPPING || record->purpose == RDMA_FOR_CHECK)
        return false;
    struct rdma_replay *replay = malloc(sizeof *replay);
    if (!replay) {
        rdma_peer_fail(peer, WEIR_ENOMEM, "out of memory while replacing a queue pair");
        return false;
    }
    replay->next = peer->replay;
    replay->record = *record;
    replay->is_notice = false;
    link->rdma->path->save(link, record->position, replay->saved);
    peer->replay = replay;
    return true;
}

/* Its records go on counting as work until it is reaped, since the card still flushes them. */
void rdma_link_kill(struct rdma_link *link)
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
        rdma_link_kill(link);
        return;
    }
    ASSERT(!peer->operations || peer->replay);
    for (uint32_t count = link->retired; count != link->posted; count++)
        if (link->records[count % RDMA_LINK_DEPTH].peer == peer)
            link->records[count % RDMA_LINK_DEPTH].peer = NULL;
    peer->probing = false;
    detach(peer);
}

static bool is_finished(const struct rdma_link *link, uint64_t time)
{
    const bool may_hold_buffer = !link->rdma->xrc && link->target && !link->flushed;
    return time > link->since + (may_hold_buffer ? RDMA_FLUSH_WAIT : RDMA_TIME_WAIT);
}

int rdma_links_reap(struct rdma *rdma, uint64_t time, int most)
{
    int count = 0;
    for (struct rdma_link *link = LIST_FIRST(&rdma->dead_links), *next; link && count < most;
         link = next) {
        next = LIST_NEXT(link, sibling);
        if (!is_finished(link, time))
            continue;
        LIST_REMOVE(link, sibling);
        ASSERT(LIST_EMPTY(&link->members) && rdma->work >= link->posted - link->retired);
        rdma->work -= link->posted - link->retired;
        ibv_destroy_qp(link->queue_pair);
        rdma_uncount(link->pinned);
        free(link);
        count++;
    }
    return count;
}
