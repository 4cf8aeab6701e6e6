#include "host/worker/peer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/match/map.h"
#include "host/worker/worker.h"

#define LOSS_GRACE_NS (500 * MILLISECOND)

struct peer *peer_with(struct worker *worker, uint64_t identity)
{
    uint64_t index;
    if (map_get(worker->identities, identity, &index))
        return worker->peers[index];
    struct peer *peer;
    const size_t count = worker->peer_count;
    if ((count & (count - 1)) == 0) {
        struct peer **peers = realloc(worker->peers, (2 * count + 1) * sizeof(void *));
        if (!peers)
            return NULL;
        worker->peers = peers;
    }
    if (!(peer = calloc(1, sizeof *peer)) || map_put(&worker->identities, identity, count)) {
        free(peer);
        return NULL;
    }
    peer->worker = worker;
    peer->identity = identity;
    peer->index = worker->peer_count++;
    peer->credits = EAGER_CREDITS;
    peer->ending.run = worker->handlers->settle;
    outbox_init(&peer->headers, &worker->tasks);
    outbox_init(&peer->control, &worker->tasks);
    outbox_init(&peer->payloads, &worker->tasks);
    return worker->peers[count] = peer;
}

struct address peer_address(const struct peer *peer)
{
    struct address theirs = {.host = "?"};
    if (peer->addressed)
        address_unpack(peer->address, &theirs);
    return theirs;
}

bool peer_is_of_our_job(const struct peer *peer)
{
    return !peer->addressed || peer_address(peer).job == peer->worker->address.job;
}

struct peer_name peer_name(const struct peer *peer)
{
    const struct address theirs = peer_address(peer);
    struct peer_name name;
    if (theirs.has_rank)
        snprintf(name.text, sizeof name.text, "rank %u%s on host %s", theirs.rank,
                 peer_is_of_our_job(peer) ? "" : " of another job", theirs.host);
    else
        snprintf(name.text, sizeof name.text, "peer %u on host %s", peer->index, theirs.host);
    return name;
}

void peer_end(struct peer *peer, int status, const char *format, ...)
{
    if (peer->status)
        return;
    char cause[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    if (asprintf(&peer->reason, "%s, seen from host %s: %s", peer_name(peer).text,
                 peer->worker->address.host, cause) < 0)
        peer->reason = NULL;
    peer->status = status;
    peer->near = peer->headers.connection = peer->control.connection = peer->payloads.connection =
        NULL;
    task_schedule(&peer->worker->tasks, &peer->ending);
}

void worker_break(struct worker *worker, int status, const char *reason)
{
    if (worker->status)
        return;
    worker->status = status;
    worker->straight = NULL;
    worker->plain_below = 0;
    snprintf(worker->reason, sizeof worker->reason, "%s", reason);
    if (status != WEIR_ECLOSED)
        log_line(WEIR_LOG_ERROR, "%s", reason);
    for (uint32_t index = 0; index < worker->peer_count; index++)
        peer_end(worker->peers[index], status, "%s", worker->reason);
}

void peer_reject(struct peer *peer, const char *what)
{
    if (!peer->status)
        log_line(WEIR_LOG_WARNING, "dropping %s, which sent %s", peer_name(peer).text, what);
    peer_end(peer, WEIR_EPEER, "it sent %s; is its memory corrupt?", what);
}

const char *peer_refusal(struct peer *peer)
{
    if (!peer->refusal &&
        asprintf(&peer->refusal, "%s is closing, and will never receive this message",
                 peer_name(peer).text) < 0)
        peer->refusal = NULL;
    return peer->refusal;
}

ASIDE int peer_error(const struct peer *peer)
{
    return FAIL(peer->status, "%s", peer->reason ? peer->reason : weir_strerror(peer->status));
}

void peer_lose(struct peer *peer, int status, const char *reason)
{
    if (!peer->route && !peer->worker->links.engine) {
        peer_end(peer, status, "%s", reason);
    } else if (!peer->loss) {
        peer->loss = status;
        peer->loss_reason = strdup(reason);
        peer->lost_at = now_ns();
        peer->loss_round = ++peer->worker->links.round;
        peer->worker->links.losing = true;
    }
}

/* Whether a living daemon has yet to answer a round. One that has, has been at work since. */
static bool link_is_behind(const struct link *link, uint64_t round)
{
    return !link->status && link->answered < round;
}

static bool awaits_daemon(const struct peer *peer)
{
    const struct link *engine = peer->worker->links.engine;
    return (engine && link_is_behind(engine, peer->loss_round)) ||
           (peer->route && link_is_behind(peer->route->link, peer->loss_round));
}

void peers_tick(struct worker *worker, uint64_t now)
{
    if (!worker->links.losing)
        return;
    worker->links.losing = false;
    for (uint32_t index = 0; index < worker->peer_count; index++) {
        struct peer *peer = worker->peers[index];
        if (!peer->loss || peer->status)
            continue;
        if (awaits_daemon(peer))
            peer->lost_at = now;
        if (now < peer->lost_at + LOSS_GRACE_NS || (peer->loss == WEIR_ECLOSED && peer->at_daemon))
            worker->links.losing = true;
        else
            peer_end(peer, peer->loss, "%s",
                     peer->loss_reason ? peer->loss_reason : weir_strerror(peer->loss));
    }
}

void peers_destroy(struct worker *worker)
{
    for (uint32_t index = 0; index < worker->peer_count; index++) {
        struct peer *peer = worker->peers[index];
        free(peer->route);
        free(peer->loss_reason);
        free(peer->reason);
        free(peer->refusal);
        free(peer);
    }
    free(worker->peers);
    table_destroy(worker->identities);
}
