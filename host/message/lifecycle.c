/* A messenger's life. */
#include "host/message/messenger.h"

#include <stdlib.h>

#include "host/message/daemon.h"
#include "host/message/published.h"
#include "host/protocol/protocol.h"

static void on_connected(struct peer *peer)
{
    protocols_open(peer);
    if (transport_capabilities(peer->path->transport) & TRANSPORT_CAN_FILL &&
        !(peer->subscription = calloc(1, sizeof *peer->subscription)))
        worker_break(peer->worker, WEIR_ENOMEM, "out of memory for a new peer");
}

int messenger_init(struct messenger *messenger)
{
    static const struct worker_handlers handlers = {on_connected, peer_settle};
    const struct match_list none = {0};
    struct worker *worker = &messenger->worker;
    messenger->claims = FIRST_COUNT;
    messenger->embedded.local.base = (struct matching){.worker = worker, .is_tagged = true};
    messenger->untagged.base.worker = messenger->for_teams.base.worker = worker;
    struct counters *apart = &messenger->untagged_counters;
    int status = worker_init(worker, &handlers);
    if (!status)
        status = local_matching_open(&messenger->untagged, none, none, false, apart);
    return status ? status : local_matching_open(&messenger->for_teams, none, none, false, apart);
}

static int await_attachment(struct messenger *messenger)
{
    const struct worker *worker = &messenger->worker;
    const struct link *link = worker->links.engine;
    while (!link->attached && !link->refusal && !link->status && !worker->status)
        messenger_await(messenger);
    if (worker->status)
        return worker_error(worker);
    if (link->refusal)
        return FAIL(link->refusal, "%s", link->refusal_reason);
    return link->status ? link_error(link) : WEIR_OK;
}

int messenger_attach(struct messenger *messenger, struct path *path,
                     const struct transport_contact *daemon, uint64_t ticket, uint64_t posted,
                     uint64_t unexpected)
{
    int status = daemon_matching_open(&messenger->worker, path, daemon, ticket, posted, unexpected,
                                      &messenger->tagged);
    if (!status)
        status = await_attachment(messenger);
    if (status && messenger->tagged) {
        messenger->tagged->ops->destroy(messenger->tagged);
        messenger->tagged = NULL;
    }
    return status;
}

void messenger_destroy(struct messenger *messenger)
{
    struct worker *worker = &messenger->worker;
    worker->in_service = true; /* no callback runs any more */
    worker_break(worker, WEIR_ECLOSED, "the endpoint is closing");
    messenger_progress(messenger);
    if (worker->rma.destroy)
        worker->rma.destroy(worker->rma.context);
    for (uint32_t index = 0; index < worker->peer_count; index++) {
        protocols_close(worker->peers[index]);
        free(worker->peers[index]->subscription);
    }
    if (messenger->tagged)
        messenger->tagged->ops->destroy(messenger->tagged);
    local_matching_ops.destroy(&messenger->untagged.base);
    local_matching_ops.destroy(&messenger->for_teams.base);
    groups_destroy(&messenger->groups);
    worker_destroy(worker);
}
