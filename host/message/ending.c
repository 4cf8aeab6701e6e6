/* What a cancel, a peer's end or the endpoint's own end does to the operations under way. */
#include "host/message/messenger.h"
#include "host/message/posted.h"
#include "host/protocol/sending.h"

ASIDE void receive_withdraw(struct messenger *messenger, struct request *receive, int status,
                            const char *reason)
{
    struct matching *matching = matching_for(messenger, receive->flags);
    /* A cancel that nobody will confirm cannot promise that the buffer is untouched. */
    const bool is_failure = status != WEIR_ECANCELLED && status != WEIR_ECLOSED;
    if (!receive->status || messenger->wound_up ||
        (is_failure && receive->marks & REQUEST_HAS_SLOT)) {
        receive->status = (int8_t)status;
        receive->reason = reason;
    }
    /* A broken endpoint has no table worth keeping, and no sender can reach it any more. */
    if (messenger->wound_up)
        posted_withdrawn(matching, receive);
    else
        matching->ops->withdraw(matching, receive);
}

bool receive_outlasts(struct peer *peer, uint32_t flags)
{
    struct messenger *messenger = messenger_of(peer->worker);
    const bool outlasts = flags & WEIR_PATIENT && peer_has_left(peer);
    if (outlasts && !messenger->orphaned_at)
        messenger->orphaned_at = now_ns();
    return outlasts;
}

void messenger_mention_orphans(struct messenger *messenger, uint64_t now)
{
    if (!messenger->orphaned_at || now < messenger->orphaned_at + LONG_WAIT_NS)
        return;
    messenger->orphaned_at = 0;
    FOR_EACH_REQUEST (request, &messenger->worker.requests) {
        struct peer *peer = request->state == REQUEST_POSTED ? request->peer : NULL;
        if (!peer || !peer->settled || peer->mentioned)
            continue;
        peer->mentioned = true;
        log_line(WEIR_LOG_WARNING, "a receive is still waiting for %s, which has left; cancel it",
                 peer_name(peer).text);
    }
}

static bool ends_receive(struct peer *peer, const struct request *receive, bool in_our_job)
{
    /* The message that a wildcard waits for may have died with the peer. */
    const bool concerned =
        receive->peer ? receive->peer == peer
                      : peer->status != WEIR_ECLOSED && !(receive->flags & WEIR_UNTAGGED) &&
                            group_contains(&messenger_of(peer->worker)->groups, receive->source,
                                           peer->index, in_our_job);
    /* One that is being cancelled may be waiting for this peer to give it back. */
    return concerned && (receive->status || !receive_outlasts(peer, receive->flags));
}

/* Returns whether the request depended on the peer. */
static bool fail_request(struct peer *peer, struct request *request, bool in_our_job)
{
    if (request->state == REQUEST_POSTED && ends_receive(peer, request, in_our_job))
        receive_withdraw(messenger_of(peer->worker), request, peer->status, peer->reason);
    else if (request->peer == peer && request->state == REQUEST_UNMATCHED)
        send_finish(request, peer->status);
    else if (request->peer == peer &&
             (request->state == REQUEST_FILLING || request->state == REQUEST_FETCHING))
        request_fail(&peer->worker->requests, request, peer->status, peer->reason);
    else
        return false;
    return true;
}

int peer_settle(struct task *ending)
{
    struct peer *peer = CONTAINER_OF(ending, struct peer, ending);
    struct worker *worker = peer->worker;
    ASSERT(peer->status && !peer->settled);
    task_cancel(ending);
    worker->credits.senders -= peer->connection != NULL;
    path_disconnect(peer->path, peer->connection);
    peer->connection = NULL;
    peer->settled = true;
    bool harms = peer->headers.first || peer->payloads.first;
    outbox_drop_all(&peer->headers, peer->status);
    outbox_drop_all(&peer->control, peer->status);
    outbox_drop_all(&peer->payloads, peer->status);
    peer->assembly = (struct assembly){0};
    const bool in_our_job = peer_is_of_our_job(peer);
    FOR_EACH_REQUEST (request, &worker->requests)
        harms |= fail_request(peer, request, in_our_job);
    ASSERT(!peer->rendezvous_sends);
    if (peer->status != WEIR_ECLOSED && !worker->status)
        log_line(harms && !worker->closing ? WEIR_LOG_WARNING : WEIR_LOG_INFO, "%s",
                 peer->reason ? peer->reason : weir_strerror(peer->status));
    if (worker->rma.peer_ended)
        worker->rma.peer_ended(worker->rma.context, peer);
    if (worker->teams.peer_ended)
        worker->teams.peer_ended(worker->teams.context, peer);
    return 1;
}

ASIDE void messenger_wind_up(struct messenger *messenger)
{
    struct worker *worker = &messenger->worker;
    if (messenger->wound_up)
        return;
    messenger->wound_up = true;
    for (uint32_t index = 0; index < worker->peer_count; index++)
        peer_end(worker->peers[index], worker->status, "%s", worker->reason);
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct path *path = &worker->paths[kind];
        if ((path->disconnected = path->transport && path->transport->ops->disconnect_all))
            path->transport->ops->disconnect_all(path->transport);
    }
    for (struct link *link = worker->links.first; link; link = link->next)
        link_disconnect(link);
    for (uint32_t index = 0; index < worker->peer_count; index++)
        if (!worker->peers[index]->settled)
            peer_settle(&worker->peers[index]->ending);
    FOR_EACH_REQUEST (request, &worker->requests)
        if (request->state == REQUEST_POSTED)
            receive_withdraw(messenger, request, worker->status, worker->reason);
    ASSERT(!worker->sends && !worker->keyed_sends && !worker->keyed_receives);
}
