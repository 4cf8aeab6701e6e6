/*
 * What datagrams mean. Each end of a connection offers its link until the other answers, so the
 * same steps serve when both begin at once, or when both are the same endpoint.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "host/transport/rdma/parts.h"

/* Waits double from the first to the longest: ten seconds of hellos, and two of closes. */
#define FIRST_WAIT (8 * MILLISECOND)
enum { DOUBLINGS = 6, HELLO_ATTEMPTS = 25, CLOSE_ATTEMPTS = 9, LEAST_TRANSFER = 4096 };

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
    hello->profile.mailbox = (uintptr_t)peer->mailbox.memory;
    hello->profile.mailbox_key = peer->mailbox.registration->rkey;
    hello->answer = peer->answer;
    hello->limit = peer->granted;
    const struct rdma_link *link = peer->link;
    if (link && !peer->linked)
        hello->offer = (struct wire_offer){peer->round, link->queue_pair->qp_num, link->sequence,
                                           peer->rdma->xrc ? link->target : 0};
}

void rdma_tell(struct rdma_peer *peer, enum wire_datagram_kind kind)
{
    if (!peer->destination)
        return;
    struct wire_datagram datagram = blank(peer->rdma, kind);
    datagram.envelope.to = peer->connection.identity;
    datagram.envelope.from_token = peer->token;
    datagram.envelope.to_token = peer->their_token;
    if (kind == WIRE_HELLO)
        describe_state(peer, &datagram.hello);
    else if (kind == WIRE_CLOSE)
        describe_close(&datagram.close, peer->status, peer->cause);
    rdma_datagram_send(peer->rdma, peer->destination, &datagram);
}

/* Answers a datagram that belongs to no connection, in the name that it was addressed to. */
static void reply(struct rdma *rdma, const struct wire_envelope *request,
                  enum wire_datagram_kind kind, int status, const char *cause)
{
    struct wire_datagram datagram = blank(rdma, kind);
    datagram.envelope.from = request->to;
    datagram.envelope.to = request->from;
    datagram.envelope.to_token = request->from_token;
    describe_close(&datagram.close, status, cause);
    struct rdma_destination *destination = rdma_destination_open(rdma, &request->route);
    if (destination)
        rdma_datagram_send(rdma, destination, &datagram);
    rdma_destination_release(destination);
}

/* Attempts are counted, not timed, so that a process that was stopped does not blame its peer. */
void rdma_repeat(struct rdma_peer *peer, uint64_t now)
{
    bool closing = peer->stage >= RDMA_STOPPED;
    if (peer->attempts < (closing ? CLOSE_ATTEMPTS : HELLO_ATTEMPTS)) {
        peer->repeat_at = now + (FIRST_WAIT << smaller(peer->attempts++, DOUBLINGS));
        rdma_tell(peer, closing ? WIRE_CLOSE : WIRE_HELLO);
        return;
    }
    peer->repeat_at = 0;
    peer->peer_stopped = true;
    rdma_peer_fail(peer, peer->their_token ? WEIR_EPEER : WEIR_EUNREACHABLE,
                   "no answer for ten seconds: the process is gone or stopped, or no RDMA path "
                   "leads there (compare `weir info` on both hosts)");
}

bool rdma_offer(struct rdma_peer *peer)
{
    /* The choice of an XRC link needs the peer's domain. */
    if (peer->rdma->xrc && !peer->their_token)
        return false;
    int status = rdma_link_choose(peer);
    if (status)
        rdma_peer_fail(peer, status, "%s", weir_last_error());
    peer->attempts = 0;
    peer->repeat_at = 0;
    if (!peer->link)
        return false;
    peer->round++;
    rdma_repeat(peer, now_ns());
    return true;
}

static void answer_offer(struct rdma_peer *peer, const struct wire_offer *offer)
{
    /* Only a link that is shared is ever replaced. */
    if (offer->round <= peer->answer.round || (peer->answer.round && !peer->rdma->profile.domain))
        return;
    uint32_t target = 0;
    int status = rdma_inlet_open(peer, offer, &target);
    if (status)
        rdma_peer_fail(peer, status, "%s", weir_last_error());
    else
        peer->answer = (struct wire_answer){offer->round, target};
}

static void take_answer(struct rdma_peer *peer, const struct wire_answer *answer)
{
    struct rdma *rdma = peer->rdma;
    struct rdma_link *link = peer->link;
    if (!link || peer->linked || answer->round != peer->round)
        return;
    if (rdma->xrc && link->target && answer->target != link->target) {
        link->domain = 0;
        rdma_link_leave(peer);
        return;
    }
    if (!link->target) {
        /* An RC queue pair is joined by the peer's offer, which comes with its answer. */
        if (!rdma->xrc || !answer->target)
            return;
        struct wire_offer theirs = {.queue_pair = answer->target};
        if (!rdma_join_queue_pair(rdma, link->queue_pair, &peer->route, &peer->profile, &theirs,
                                  link->sequence)) {
            int status = rdma_port_error(&rdma->port, "connect a queue pair");
            rdma_peer_fail(peer, status, "%s", weir_last_error());
            return;
        }
        link->target = answer->target;
    }
    peer->linked = true;
    peer->repeat_at = 0;
    rdma_peer_refresh(peer);
}

static void take_hello(struct rdma_peer *peer, const struct wire_datagram *datagram)
{
    const struct wire_hello *hello = &datagram->hello;
    if (!peer->their_token) {
        peer->their_token = datagram->envelope.from_token;
        peer->profile = hello->profile;
        peer->profile.max_transfer =
            smaller(hello->profile.max_transfer, peer->rdma->profile.max_transfer);
        peer->limit = hello->limit;
    }
    answer_offer(peer, &hello->offer);
    if (peer->stage < RDMA_STOPPING)
        take_answer(peer, &hello->answer);
    if (peer->stage >= RDMA_STOPPING || (!peer->link && rdma_offer(peer)))
        return;
    if (hello->offer.round || !datagram->envelope.to_token)
        rdma_tell(peer, WIRE_HELLO);
}

static const char *objection(const struct rdma *rdma, const struct wire_datagram *datagram)
{
    const struct wire_hello *hello = &datagram->hello;
    const struct wire_profile *profile = &hello->profile;
    uint32_t numbers = hello->offer.queue_pair | hello->offer.sequence | hello->offer.target |
                       hello->answer.target;
    if (profile->xrc != rdma->profile.xrc)
        return "one end uses mlx5 with XRC and the other does not: give both --transport verbs";
    if (!datagram->envelope.from || !datagram->envelope.from_token || numbers > WIRE_NUMBER_MASK ||
        profile->queue > WIRE_NUMBER_MASK || profile->mtu < IBV_MTU_256 ||
        profile->mtu > IBV_MTU_4096 || !profile->reads || profile->max_transfer < LEAST_TRANSFER ||
        (hello->offer.round && !hello->offer.queue_pair))
        return "the connection request is malformed";
    return NULL;
}

static void accept_hello(struct rdma *rdma, const struct wire_datagram *datagram)
{
    const struct wire_envelope *envelope = &datagram->envelope;
    struct rdma_peer *peer;
    int status = rdma_peer_create(rdma, envelope->from, &envelope->route, &peer);
    if (status) {
        log_line(WEIR_LOG_WARNING, "refused a connection from %s: %s", envelope->host,
                 weir_last_error());
        reply(rdma, envelope, WIRE_CLOSE, status, weir_last_error());
        return;
    }
    memcpy(peer->host, envelope->host, sizeof peer->host);
    take_hello(peer, datagram);
    rdma->handlers.accepted(rdma->context, &peer->connection);
}

static void handle_hello(struct rdma *rdma, struct rdma_peer *peer,
                         const struct wire_datagram *datagram)
{
    const struct wire_envelope *envelope = &datagram->envelope;
    const char *cause = objection(rdma, datagram);
    if (cause)
        reply(rdma, envelope, WIRE_CLOSE, WEIR_EUNREACHABLE, cause);
    else if (peer && peer->stage < RDMA_STOPPING)
        take_hello(peer, datagram);
    else if (peer && peer->stage >= RDMA_STOPPED)
        reply(rdma, envelope, WIRE_CLOSE, peer->status, peer->cause);
    else if (peer)
        return;
    else if (envelope->to_token || rdma->closing)
        reply(rdma, envelope, WIRE_CLOSE, WEIR_ECLOSED, "it has closed the connection");
    /* A new connection waits, and is asked for again, until the owner has let go of the old. */
    else if (!rdma->not_accepting && !rdma_peer_find(rdma, envelope->from))
        accept_hello(rdma, datagram);
}

static void handle_close(struct rdma_peer *peer, const struct wire_close *close)
{
    bool known = close->status == WEIR_ECLOSED || close->status == WEIR_EUNREACHABLE;
    peer->peer_stopped = true;
    rdma_peer_fail(peer, known ? close->status : WEIR_EPEER, "the other end says: %s",
                   close->cause);
    if (peer->stage >= RDMA_STOPPED)
        rdma_tell(peer, WIRE_CLOSED);
}

/* Connections that are ending may have the same identity as a new one; the tokens differ. */
static struct rdma_peer *addressee(struct rdma *rdma, const struct wire_envelope *envelope)
{
    struct rdma_entry *entry = rdma_map_find(&rdma->peers_by_identity, envelope->from);
    for (; entry; entry = rdma_map_from(entry->next, envelope->from)) {
        struct rdma_peer *peer = CONTAINER_OF(entry, struct rdma_peer, entry);
        if (envelope->to_token ? envelope->to_token == peer->token
                               : peer->their_token && envelope->from_token == peer->their_token)
            return peer;
    }
    /* Both ends may have begun at once. */
    struct rdma_peer *peer = rdma_peer_find(rdma, envelope->from);
    bool crossing = envelope->kind == WIRE_HELLO && !envelope->to_token;
    return crossing && peer && !peer->their_token ? peer : NULL;
}

/* Text from the wire ends up in logs. */
static void clean(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (; *text; text++)
        if (!isascii(*text) || !isprint(*text))
            *text = '?';
}

static void handle_other_version(struct rdma *rdma, struct rdma_peer *peer,
                                 const struct wire_envelope *envelope)
{
    if (envelope->kind != WIRE_MISMATCH) {
        reply(rdma, envelope, WIRE_MISMATCH, WEIR_EVERSION, "");
    } else if (peer) {
        peer->peer_stopped = true;
        rdma_peer_fail(peer, WEIR_EVERSION,
                       "%s speaks wire version %d and %s speaks %d: install the same Weir on both",
                       rdma->host, WIRE_VERSION, envelope->host, envelope->version);
    }
}

void rdma_handle_datagram(struct rdma *rdma, struct wire_datagram *datagram, size_t length)
{
    struct wire_envelope *envelope = &datagram->envelope;
    if (length < sizeof *envelope || envelope->magic != WIRE_MAGIC ||
        envelope->route.fabric != rdma->route.fabric)
        return;
    clean(envelope->host, sizeof envelope->host);
    bool ours = envelope->to == rdma->transport.contact.identity;
    /* Finding the path for an answer can block, so a server gives strangers none. */
    if (!ours && rdma->isolate)
        return;
    struct rdma_peer *peer = ours ? addressee(rdma, envelope) : NULL;
    if (peer && !*peer->host)
        memcpy(peer->host, envelope->host, sizeof peer->host);
    if (envelope->version != WIRE_VERSION) {
        handle_other_version(rdma, peer, envelope);
        return;
    }
    if (length != sizeof *datagram)
        return;

    if (envelope->kind == WIRE_HELLO && ours) {
        handle_hello(rdma, peer, datagram);
    } else if (envelope->kind == WIRE_HELLO) {
        reply(rdma, envelope, WIRE_CLOSE, WEIR_EUNREACHABLE, "that endpoint no longer exists");
    } else if (envelope->kind == WIRE_CLOSE && peer) {
        clean(datagram->close.cause, sizeof datagram->close.cause);
        handle_close(peer, &datagram->close);
    } else if (envelope->kind == WIRE_CLOSE) {
        reply(rdma, envelope, WIRE_CLOSED, WEIR_OK, "");
    } else if (envelope->kind == WIRE_CLOSED && peer && peer->stage >= RDMA_STOPPING) {
        peer->peer_stopped = true;
    }
    /* A WIRE_WAKE has done its work by arriving. */
}
