/*
 * What datagrams mean. Each end of a connection offers its link until the other answers, so the
 * same steps serve when both begin at once, or when both are the same endpoint.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "host/transport/rdma/parts.h"

/* Waits double from the first to the longest: ten seconds of hellos before a warning, and two of
 * closes. */
#define FIRST_WAIT (8 * MILLISECOND)
enum { DOUBLINGS = 6, HELLO_ATTEMPTS = 25, CLOSE_ATTEMPTS = 9, LEAST_TRANSFER = 4096, BATCH = 16 };

/*
 * The card of a peer that has left a new link unanswered can be asked through any link to its node.
 * It refuses the read if the peer has gone.
 */
static void check_through_node(struct rdma_peer *peer)
{
    const struct rdma_link *joined = peer->link ? rdma_link_find(peer) : NULL;
    if (!joined || !joined->target)
        return;
    if (peer->link->target)
        rdma_read_mailbox(peer, RDMA_FOR_CHECK);
    else
        rdma_link_leave(peer);
}

static void mourn(struct rdma_peer *peer)
{
    peer->peer_stopped = true;
    rdma_peer_fail(peer, peer->their_token ? WEIR_EPEER : WEIR_ECLOSED, "%s",
                   peer->their_token ? "the peer has died"
                                     : "the peer had closed or died before the first contact");
}

/* Silence alone ends nothing: the peer may be stopped. Its host's kernel knows. */
static bool keeps_waiting(struct rdma_peer *peer)
{
    char address[RDMA_ADDRESS_TEXT_SIZE];
    const enum rdma_presence presence = rdma_presence(peer->rdma, &peer->route);
    if (presence == RDMA_ABSENT) {
        mourn(peer);
        return false;
    }
    if (presence == RDMA_ELSEWHERE)
        rdma_inquire(peer);
    if (peer->overdue)
        return true;
    peer->overdue = true;
    rdma_route_text(&peer->route, address);
    log_line(WEIR_LOG_WARNING,
             "%s (%s) is still waiting for %s (%s) after ten seconds: that process is stopped or "
             "gone, or no RDMA path leads there (compare `weir info` on both hosts)",
             peer->rdma->host, peer->rdma->port.device, *peer->host ? peer->host : "a silent host",
             address);
    return true;
}

/* Attempts are counted, not timed, so that a process that was stopped does not blame its peer. */
void rdma_repeat(struct rdma_peer *peer, uint64_t now)
{
    const bool closing = peer->stage >= RDMA_STOPPED;
    if (closing && peer->attempts >= CLOSE_ATTEMPTS) {
        peer->repeat_at = 0;
        peer->peer_stopped = true;
        return;
    }
    if (!closing && !rdma_destination_resolve(peer->destination) &&
        rdma_destination_check(peer->destination)) {
        peer->peer_stopped = true;
        rdma_peer_fail(peer, WEIR_EUNREACHABLE, "%s", weir_last_error());
        return;
    }
    if (peer->attempts == HELLO_ATTEMPTS && !keeps_waiting(peer))
        return;
    peer->repeat_at = now + (FIRST_WAIT << smaller(peer->attempts, DOUBLINGS));
    peer->attempts += peer->attempts < HELLO_ATTEMPTS;
    rdma_tell(peer, closing ? WIRE_CLOSE : WIRE_HELLO);
    if (!closing && peer->attempts > DOUBLINGS + 1)
        check_through_node(peer);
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

int rdma_peer_connect(struct transport *transport, const struct transport_contact *contact,
                      struct connection **connection)
{
    struct rdma *rdma = rdma_of(transport);
    struct rdma_peer *peer = rdma_peer_find(rdma, contact->identity);
    if (!peer) {
        struct wire_route route;
        memcpy(&route, contact->route, sizeof route);
        int status = rdma_peer_create(rdma, contact->identity, &route, &peer);
        if (status)
            return status;
        if (!rdma_offer(peer) && !peer->status)
            rdma_repeat(peer, now_ns());
    }
    *connection = &peer->connection;
    return WEIR_OK;
}

static void answer_offer(struct rdma_peer *peer, const struct wire_offer *offer)
{
    /* Only a link that is shared is ever replaced. */
    if (offer->round <= peer->answer.round || (peer->answer.round && !peer->rdma->profile.domain))
        return;
    if (!peer->rdma->xrc && !peer->link && !rdma_offer(peer))
        return;
    uint32_t target = 0;
    int status = rdma_responder_open(peer, offer, &target);
    if (!status)
        peer->answer = (struct wire_answer){offer->round, target};
    else if (status != WEIR_EAGAIN)
        rdma_peer_fail(peer, status, "%s", weir_last_error());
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
            int status = rdma_join_error(rdma);
            if (status != WEIR_EAGAIN)
                rdma_peer_fail(peer, status, "%s", weir_last_error());
            return;
        }
        link->target = answer->target;
    }
    peer->linked = true;
    peer->overdue = false;
    peer->repeat_at = 0;
    rdma_peer_refresh(peer);
}

static void take_hello(struct rdma_peer *peer, const struct wire_datagram *datagram)
{
    const struct wire_hello *hello = &datagram->hello;
    if (peer->overdue)
        rdma_make_busy(peer);
    if (!peer->their_token) {
        peer->their_token = datagram->envelope.from_token;
        peer->profile = hello->profile;
        peer->profile.max_transfer =
            smaller(hello->profile.max_transfer, peer->rdma->profile.max_transfer);
        peer->limit = hello->limit;
        peer->their_serial = hello->serial;
        peer->seen_here = rdma_presence(peer->rdma, &peer->route) == RDMA_PRESENT;
        rdma_destination_note(peer->destination, peer->connection.identity, &peer->route);
    }
    /* Joining a queue pair waits for a neighbour that is not yet known. The hello comes again. */
    const bool resolved = rdma_destination_resolve(peer->destination);
    if (resolved)
        answer_offer(peer, &hello->offer);
    if (resolved && peer->stage < RDMA_STOPPING)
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
        rdma_reply(rdma, envelope, WIRE_CLOSE, status, weir_last_error());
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
        rdma_reply(rdma, envelope, WIRE_CLOSE, WEIR_EUNREACHABLE, cause);
    else if (peer && peer->stage < RDMA_STOPPING)
        take_hello(peer, datagram);
    else if (peer && peer->stage >= RDMA_STOPPED)
        rdma_reply(rdma, envelope, WIRE_CLOSE, peer->status, peer->cause);
    else if (peer)
        return;
    else if (envelope->to_token || rdma->closing)
        rdma_reply(rdma, envelope, WIRE_CLOSE, WEIR_ECLOSED, "it has closed the connection");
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

static void handle_gone(struct rdma *rdma, const struct wire_inquiry *inquiry)
{
    struct rdma_entry *entry = rdma_map_find(&rdma->peers_by_identity, inquiry->identity);
    struct rdma_peer *peer = entry ? CONTAINER_OF(entry, struct rdma_peer, entry) : NULL;
    if (peer && peer->token == inquiry->token && !peer->linked)
        mourn(peer);
}

static void handle_other_version(struct rdma *rdma, struct rdma_peer *peer,
                                 const struct wire_envelope *envelope)
{
    if (envelope->kind != WIRE_MISMATCH) {
        rdma_reply(rdma, envelope, WIRE_MISMATCH, WEIR_EVERSION, "");
    } else if (peer) {
        peer->peer_stopped = true;
        rdma_peer_fail(peer, WEIR_EVERSION,
                       "%s speaks wire version %d and %s speaks %d: install the same Weir on both",
                       rdma->host, WIRE_VERSION, envelope->host, envelope->version);
    }
}

static void handle_datagram(struct rdma *rdma, struct wire_datagram *datagram, size_t length)
{
    struct wire_envelope *envelope = &datagram->envelope;
    if (length < sizeof *envelope || envelope->magic != WIRE_MAGIC ||
        envelope->route.fabric != rdma->route.fabric)
        return;
    clean(envelope->host, sizeof envelope->host);
    bool ours = envelope->to == rdma->transport.contact.identity;
    /* Finding the path for an answer takes time, so a server gives strangers none. */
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
        rdma_reply(rdma, envelope, WIRE_CLOSE, WEIR_EUNREACHABLE, "that endpoint no longer exists");
    } else if (envelope->kind == WIRE_CLOSE && peer) {
        clean(datagram->close.cause, sizeof datagram->close.cause);
        handle_close(peer, &datagram->close);
    } else if (envelope->kind == WIRE_CLOSE) {
        rdma_reply(rdma, envelope, WIRE_CLOSED, WEIR_OK, "");
    } else if (envelope->kind == WIRE_CLOSED && peer && peer->stage >= RDMA_STOPPING) {
        peer->peer_stopped = true;
    } else if (envelope->kind == WIRE_INQUIRY && ours) {
        rdma_testify(rdma, datagram);
    } else if (envelope->kind == WIRE_GONE && ours) {
        handle_gone(rdma, &datagram->inquiry);
    }
    /* A WIRE_WAKE has done its work by arriving. */
}

int rdma_handshake_poll(struct rdma *rdma)
{
    struct wire_datagram datagram;
    int done = 0;
    for (size_t length; done < BATCH && rdma_datagram_receive(rdma, &datagram, &length); done++)
        handle_datagram(rdma, &datagram, length);
    return done;
}
