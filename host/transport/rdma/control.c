/* Composes the datagrams that set up, close and wake. */
#include <string.h>

#include "host/transport/rdma/parts.h"

static struct wire_datagram blank(const struct rdma *rdma, enum wire_datagram_kind kind)
{
    struct wire_datagram datagram;
    memset(&datagram, 0, sizeof datagram);
    datagram.envelope = (struct wire_envelope){
        WIRE_MAGIC, WIRE_VERSION, kind, rdma->transport.contact.identity, .route = rdma->route};
    memcpy(datagram.envelope.host, rdma->host, sizeof rdma->host);
    return datagram;
}

static void describe_close(struct wire_close *close, int status, const char *cause)
{
    close->status = status;
    memcpy(close->cause, cause, strnlen(cause, sizeof close->cause - 1));
}

static void describe_state(const struct rdma_peer *peer, struct wire_hello *hello)
{
    hello->profile = peer->rdma->profile;
    hello->profile.mailbox = (uintptr_t)peer->mailbox;
    hello->profile.mailbox_key = peer->mailbox_keys->rkey;
    hello->serial = atomic_load_explicit(&peer->mailbox->serial, memory_order_relaxed);
    hello->answer = peer->answer;
    hello->limit = peer->granted;
    const struct rdma_link *link = peer->link;
    if (link && !peer->linked)
        hello->offer = (struct wire_offer){peer->round, link->queue_pair->qp_num, link->sequence,
                                           peer->rdma->xrc ? link->target : 0};
}

void rdma_tell(struct rdma_peer *peer, enum wire_datagram_kind kind)
{
    struct wire_datagram datagram = blank(peer->rdma, kind);
    datagram.envelope.to = peer->connection.identity;
    datagram.envelope.from_token = peer->token;
    datagram.envelope.to_token = peer->their_token;
    if (kind == WIRE_HELLO)
        describe_state(peer, &datagram.hello);
    else if (kind == WIRE_CLOSE)
        describe_close(&datagram.close, peer->status, peer->cause);
    rdma_datagram_send(peer->destination, &peer->route, &datagram);
}

static void answer(struct rdma *rdma, const struct wire_envelope *request,
                   struct wire_datagram *datagram)
{
    datagram->envelope.from = request->to;
    datagram->envelope.to = request->from;
    datagram->envelope.to_token = request->from_token;
    struct rdma_destination *destination = rdma_destination_open(rdma, &request->route);
    if (destination)
        rdma_datagram_send(destination, &request->route, datagram);
    rdma_destination_release(destination);
}

void rdma_reply(struct rdma *rdma, const struct wire_envelope *request,
                enum wire_datagram_kind kind, int status, const char *cause)
{
    struct wire_datagram datagram = blank(rdma, kind);
    describe_close(&datagram.close, status, cause);
    answer(rdma, request, &datagram);
}

void rdma_inquire(struct rdma_peer *peer)
{
    for (size_t tries = 0; tries < RDMA_WITNESSES; tries++) {
        const struct rdma_witness *witness =
            &peer->destination->witnesses[peer->inquiries++ % RDMA_WITNESSES];
        if (!witness->identity || witness->identity == peer->connection.identity)
            continue;
        struct wire_datagram datagram = blank(peer->rdma, WIRE_INQUIRY);
        datagram.envelope.to = witness->identity;
        datagram.inquiry =
            (struct wire_inquiry){peer->connection.identity, peer->token, peer->route};
        rdma_datagram_send(peer->destination, &witness->route, &datagram);
        return;
    }
}

void rdma_testify(struct rdma *rdma, const struct wire_datagram *inquiry)
{
    if (rdma_presence(rdma, &inquiry->inquiry.route) != RDMA_ABSENT)
        return;
    struct wire_datagram datagram = blank(rdma, WIRE_GONE);
    datagram.inquiry = inquiry->inquiry;
    answer(rdma, &inquiry->envelope, &datagram);
}
