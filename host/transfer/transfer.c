/* Progress, and the dispatch of what the transports deliver. */
#include "host/transfer/transfer.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/transfer/remote.h"
#include "host/transfer/tuple.h"

ASIDE static void on_other(struct transfer *transfer, struct peer *peer,
                           const union wire_header *header, const void *payload, size_t length)
{
    if (header->type == WIRE_MORE)
        arrive_more(transfer, peer, payload, length);
    else if (header->type == WIRE_CREDIT)
        credits_on_grant(peer, header);
    else if (header->type == WIRE_CREDIT_REQUEST)
        credits_on_request(peer);
    else if (header->type == WIRE_REFUSE)
        rendezvous_on_refusal(peer, header);
    else if (header->type == WIRE_ADDRESS)
        peer_on_address(peer, payload, length);
    else if (header->type == WIRE_PULL)
        rendezvous_on_pull(peer, header);
    else if (header->type == WIRE_DATA)
        rendezvous_on_data(peer, header, payload, length);
    else if (header->type >= WIRE_FIRST_TUPLE && header->type < WIRE_FIRST_RMA)
        tuple_on_message(peer, header, payload, length);
    else if (header->type >= WIRE_FIRST_RMA && transfer->rma.message)
        transfer->rma.message(transfer->rma.context, peer, header, payload, length);
    else
        peer_reject(peer, "a message of an unknown type");
}

FLAT static void on_message(void *context, struct connection *connection,
                            const struct transport_header *raw, const void *payload, size_t length)
{
    const union wire_header *header = (const union wire_header *)raw;
    struct transfer *transfer = context;
    struct peer *peer = connection->owner;
    if (UNLIKELY(!peer))
        link_on_message(transfer, connection, header, payload, length);
    else if (UNLIKELY(peer->status))
        return;
    else if (LIKELY((header->type == WIRE_EAGER || header->type == WIRE_OFFER) &&
                    !transfer->remote))
        arrive_head(transfer, peer, header, payload, length);
    else
        on_other(transfer, peer, header, payload, length);
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    struct transfer *transfer = context;
    struct peer *peer = connection->owner;
    const enum immediate_kind kind = value >> IMMEDIATE_SHIFT;
    value %= UINT32_C(1) << IMMEDIATE_SHIFT;
    if (!peer)
        link_on_immediate(transfer, connection, kind, value);
    else if (peer->status)
        return;
    else if (kind == IMMEDIATE_RMA && transfer->rma.immediate)
        transfer->rma.immediate(transfer->rma.context, peer, value);
    else
        rendezvous_on_immediate(peer, kind, value);
}

const struct transport_handlers transfer_handlers = {
    .accepted = peer_accepted,
    .message = on_message,
    .immediate = on_immediate,
    .filled = tuple_on_filled,
    .ended = peer_ended,
};

static void set_hint(void *context, uint64_t cookie, uint32_t hint)
{
    request_of_cookie(context, cookie)->hint = hint;
}

int transfer_start_matcher(struct transfer *transfer, struct matcher *matcher,
                           struct match_list posted, struct match_list unexpected,
                           struct counters *counters)
{
    const int status = matcher_init(matcher, posted, unexpected, counters);
    matcher->set_hint = set_hint;
    matcher->context = transfer;
    return status;
}

int transfer_init(struct transfer *transfer, size_t eager_limit, uint64_t unexpected_budget)
{
    transfer->eager_limit = eager_limit;
    transfer->credits.budget = unexpected_budget;
    transfer->polls = transfer->claims = FIRST_COUNT;
    transfer->messages.next = transfer->messages.previous = &transfer->messages;
    if (!(transfer->identities = map_create()) || !(transfer->links.identities = map_create()))
        return FAIL(WEIR_ENOMEM, "out of memory for an endpoint");
    const struct match_list none = {0};
    return transfer_start_matcher(transfer, &transfer->untagged, none, none,
                                  &transfer->untagged_counters);
}

void transfer_break(struct transfer *transfer, int status, const char *reason)
{
    if (transfer->status)
        return;
    transfer->status = status;
    snprintf(transfer->reason, sizeof transfer->reason, "%s", reason);
    if (status != WEIR_ECLOSED)
        log_line(WEIR_LOG_ERROR, "%s", reason);
    for (uint32_t index = 0; index < transfer->peer_count; index++)
        peer_end(transfer->peers[index], status, "%s", transfer->reason);
}

ASIDE void transfer_post(struct transfer *transfer, struct outbox *outbox,
                         const union wire_header *header, const void *payload, size_t length,
                         unsigned flags)
{
    const int status = outbox_post(outbox, header, payload, length, flags);
    if (status)
        transfer_break(transfer, status, weir_last_error());
}

/* A broken endpoint drops its connections, so that its peers learn of it, and polls no more. */
ASIDE static int wind_up(struct transfer *transfer)
{
    if (transfer->wound_up)
        return 0;
    transfer->wound_up = true;
    for (uint32_t index = 0; index < transfer->peer_count; index++)
        peer_end(transfer->peers[index], transfer->status, "%s", transfer->reason);
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct path *path = &transfer->paths[kind];
        if ((path->disconnected = path->transport && path->transport->ops->disconnect_all))
            path->transport->ops->disconnect_all(path->transport);
    }
    for (struct link *link = transfer->links.first; link; link = link->next)
        link_disconnect(link);
    peers_settle(transfer);
    FOR_EACH_REQUEST (request, &transfer->requests)
        if (request->state == REQUEST_POSTED)
            receive_withdraw(transfer, request, transfer->status, transfer->reason);
    return 1;
}

ASIDE static int follow_up(struct transfer *transfer)
{
    int count = 0;
    struct transport *network = transfer->paths[PATH_NETWORK].transport;
    if (network)
        count += network->ops->poll(network);
    if (transfer->ended)
        count += peers_settle(transfer);
    if (transfer->rma.progress)
        count += transfer->rma.progress(transfer->rma.context);
    if (transfer->credits.starved)
        count += credits_review(transfer, 0);
    if (transfer->waiting)
        count += outbox_flush_all(&transfer->waiting);
    if (transfer->assist.peers)
        count += assist_progress(transfer);
    return count;
}

int transfer_progress(struct transfer *transfer)
{
    if (UNLIKELY(transfer->status))
        return wind_up(transfer);
    struct transport *local = transfer->paths[PATH_LOCAL].transport;
    const int count = LIKELY(local) ? local->ops->poll(local) : 0;
    return transfer_has_more(transfer) ? count + follow_up(transfer) : count;
}

/* Gives back the memory of a burst that is over. */
static void trim(struct transfer *transfer)
{
    enum { WORTH_TRIMMING = 4 << 20 };
    requests_trim(&transfer->requests);
    matcher_trim(&transfer->untagged);
    if (!transfer->remote) {
        matcher_trim(&transfer->matcher);
    } else if (transfer->remote->attached) {
        spill_trim(&transfer->remote->spill, set_hint);
        overflow_shrink(&transfer->remote->listed);
    }
    counter_raise(&transfer->earlier_heap_peak, transfer->heap_peak);
    if (transfer->earlier_heap_peak > 2 * transfer->heap_peak + WORTH_TRIMMING) {
        malloc_trim(0);
        transfer->earlier_heap_peak = 0;
    }
    transfer->heap_peak = transfer->heap_bytes;
}

static void mention_orphans(struct transfer *transfer)
{
    transfer->orphaned_at = 0;
    FOR_EACH_REQUEST (request, &transfer->requests) {
        struct peer *peer = request->state == REQUEST_POSTED ? request->peer : NULL;
        if (!peer || !peer->settled || peer->mentioned)
            continue;
        peer->mentioned = true;
        log_line(WEIR_LOG_WARNING, "a receive is still waiting for %s, which has left; cancel it",
                 peer_name(peer).text);
    }
}

void transfer_tick(struct transfer *transfer, uint64_t now)
{
    for (size_t kind = 0; kind < PATHS && !transfer->status; kind++) {
        struct transport *transport = transfer->paths[kind].transport;
        if (transport)
            transport->ops->tick(transport, now);
    }
    if (transfer->links.first && !transfer->status)
        links_tick(transfer, now);
    peers_tick(transfer, now);
    credits_review(transfer, now);
    if (transfer->orphaned_at && now > transfer->orphaned_at + LONG_WAIT_NS)
        mention_orphans(transfer);
    if (now >= transfer->next_trim && !transfer->status &&
        (transfer->remote || transfer->matcher.held)) {
        transfer->next_trim = now + SECOND / 5;
        trim(transfer);
    }
}

void transfer_depths(const struct transfer *transfer, uint64_t *posted, uint64_t *unexpected)
{
    const struct remote *remote = transfer->remote;
    const struct matcher *matcher = &transfer->matcher;
    if (remote) {
        *posted = remote->spill.pending->count;
        *unexpected = (uint64_t)remote->listed->count + remote->spill.forwarded->count;
    } else {
        *posted = (uint64_t)matcher->engine.posted_count + matcher->held->count;
        *unexpected = (uint64_t)matcher->engine.unexpected_count + matcher->forwarded->count;
    }
}

bool transfer_owes(const struct transfer *transfer)
{
    struct transport *network = transfer->paths[PATH_NETWORK].transport;
    return !transfer->status &&
           (transfer->injected_bytes > 0 || links_are_opening(&transfer->links) ||
            (network && network->ops->handed_over && !network->ops->handed_over(network)));
}

void transfer_explain_wait(const struct transfer *transfer)
{
    const struct peer *peer = NULL;
    FOR_EACH_REQUEST (request, &transfer->requests)
        if (!peer && request->operation == WEIR_SEND && request->state != REQUEST_DONE &&
            request->state != REQUEST_CLAIMED)
            peer = request->peer;
    log_line(WEIR_LOG_WARNING,
             "still waiting for %s to take this process's last messages; is it stopped, or slow to "
             "receive them?",
             peer ? peer_name(peer).text : "the network or weir-dpu");
}

void transfer_shut(struct transfer *transfer)
{
    transfer_break(transfer, WEIR_ECLOSED, "the endpoint is closing");
    wind_up(transfer);
}

void transfer_destroy(struct transfer *transfer)
{
    if (transfer->rma.destroy)
        transfer->rma.destroy(transfer->rma.context);
    for (struct message *message = transfer->messages.next, *next;
         message && message != &transfer->messages; message = next) {
        next = message->next;
        free(message);
    }
    requests_destroy(&transfer->requests);
    groups_destroy(&transfer->groups);
    peers_destroy(transfer);
    remote_destroy(transfer);
    links_destroy(transfer);
    table_destroy(transfer->publisher.unpublished);
    matcher_destroy(&transfer->matcher);
    matcher_destroy(&transfer->untagged);
}
