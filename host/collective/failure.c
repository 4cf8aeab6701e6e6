#include "host/collective/failure.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/wire/schedules.h"
#include "host/worker/connect.h"

struct failure *failure_of(const struct collectives *collectives, uint64_t tag)
{
    struct failure *failure = collectives->failures;
    while (failure && (failure->tag ^ tag) >> TAG_TEAM_SHIFT)
        failure = failure->next;
    return failure;
}

/* NULL, and the endpoint breaks, without memory. The first cause stays. */
static struct failure *record(struct collectives *collectives, uint64_t tag, int status,
                              const char *reason, size_t length)
{
    struct worker *worker = &collectives->messenger->worker;
    struct failure *failure = failure_of(collectives, tag);
    if (!failure) {
        if (!(failure = malloc(sizeof *failure))) {
            worker_break(worker, WEIR_ENOMEM, "out of memory for the failure of a collective");
            return NULL;
        }
        *failure = (struct failure){collectives->failures, tag, status, ""};
        for (size_t i = 0; i < smaller(length, sizeof failure->reason - 1); i++)
            failure->reason[i] = (char)((unsigned char)reason[i] < ' ' ? '?' : reason[i]);
        collectives->failures = failure;
    }
    if (!failure_covers(failure, tag))
        failure->tag = tag;
    struct weir_team *team;
    LIST_FOREACH (team, &collectives->teams, link)
        if (!((team->tag ^ tag) >> TAG_TEAM_SHIFT))
            team->failure = failure;
    task_schedule(&worker->tasks, &collectives->review);
    return failure;
}

static void report(const struct failure *failure, struct peer *peer)
{
    const union wire_header header = {
        .type = WIRE_TEAM_FAILED, .tag = failure->tag, .data = (uint64_t)-failure->status};
    if (!peer_connect(peer))
        worker_post(peer->worker, &peer->control, &header, failure->reason, strlen(failure->reason),
                    TRANSPORT_URGENT);
}

const struct failure *failure_declare(struct weir_team *team, uint64_t tag, int status,
                                      const char *reason)
{
    struct worker *worker = worker_of(team);
    if (worker->status)
        return NULL;
    if (failure_covers(team->failure, tag))
        return team->failure;
    if (tag & TAG_PERSISTENT)
        tag = team->tag | (team->calls & TAG_CALLS);
    const struct failure *failure = record(team->collectives, tag, status, reason, strlen(reason));
    for (uint32_t rank = 0; failure && rank < team->ranks; rank++)
        if (rank != team->rank)
            report(failure, team->peers[rank]);
    return failure;
}

void failure_on_report(void *context, struct peer *peer, const union wire_header *header,
                       const void *payload, size_t length)
{
    if (!header->data || header->data > (uint64_t)-WEIR_EFORKED || header->tag & TAG_PERSISTENT) {
        peer_reject(peer, "an impossible failure of a collective");
        return;
    }
    char reason[ERROR_TEXT_SIZE];
    snprintf(reason, sizeof reason, "a collective has failed at %s: %.*s", peer_name(peer).text,
             (int)smaller(length, sizeof reason * 3 / 4), length ? (const char *)payload : "");
    record(context, header->tag, run_shared_status(-(int64_t)header->data), reason, strlen(reason));
}

/* A sender that waits learns the cause first, or it would take the refusal for a closing. */
static bool refuse_one(struct collectives *collectives)
{
    struct message *message;
    LIST_FOREACH (message, &collectives->messenger->worker.unexpected, link) {
        const struct failure *failure = failure_of(collectives, message->tag);
        if (!failure_covers(failure, message->tag))
            continue;
        report(failure, message->peer);
        if (messenger_refuse_for_team(collectives->messenger, message->peer, message->tag))
            return true;
    }
    return false;
}

void failures_refuse(struct collectives *collectives)
{
    while (!collectives->messenger->worker.status && refuse_one(collectives)) {
    }
}
