/* Rounds of progress, and the timers. */
#include <sched.h>

#include "host/message/messenger.h"

#define TRIM_PERIOD_NS (200 * MILLISECOND)

int messenger_progress(struct messenger *messenger)
{
    struct worker *worker = &messenger->worker;
    int count = 0;
    if (UNLIKELY(worker->status)) {
        count = !messenger->wound_up;
        messenger_wind_up(messenger);
    } else {
        if (UNLIKELY(worker->first_tasks))
            tasks_run(&worker->first_tasks);
        messenger->previewed = false;
        worker->polling = !worker->in_service;
        for (size_t kind = 0; kind < PATHS; kind++)
            if (worker->paths[kind].transport)
                count += worker->paths[kind].transport->ops->poll(worker->paths[kind].transport);
    }
    if (worker->tasks)
        count += tasks_run(&worker->tasks);
    worker->polling = false;
    return count;
}

void messenger_tick(struct messenger *messenger, uint64_t now)
{
    struct worker *worker = &messenger->worker;
    for (size_t kind = 0; kind < PATHS && !worker->status; kind++)
        if (worker->paths[kind].transport)
            worker->paths[kind].transport->ops->tick(worker->paths[kind].transport, now);
    /* Peers that have yet to connect never will, and a wildcard receive would wait for them. */
    const struct transport *card = worker->paths[PATH_NETWORK].transport;
    if (!worker->status && worker->needs_card && card && card->failure)
        worker_break(worker, WEIR_ESYSTEM, card->failure);
    if (worker->status)
        return;
    links_tick(worker, now);
    peers_tick(worker, now);
    credits_review(worker, now);
    messenger_mention_orphans(messenger, now);
    if (now >= messenger->next_trim) {
        messenger->next_trim = now + TRIM_PERIOD_NS;
        worker_trim(worker);
        messenger->tagged->ops->trim(messenger->tagged);
        local_matching_ops.trim(&messenger->untagged.base);
        local_matching_ops.trim(&messenger->for_teams.base);
    }
}

void messenger_await(struct messenger *messenger)
{
    if (messenger_progress(messenger))
        return;
    messenger_tick(messenger, now_ns());
    sched_yield();
}

bool messenger_owes(const struct messenger *messenger)
{
    const struct worker *worker = &messenger->worker;
    if (worker->status)
        return false;
    bool owes = worker->copied_bytes > 0 || links_are_opening(&worker->links);
    for (size_t kind = 0; kind < PATHS && !owes; kind++) {
        struct transport *transport = worker->paths[kind].transport;
        owes = transport && transport->ops->handed_over && !transport->ops->handed_over(transport);
    }
    return owes;
}

void messenger_explain_wait(const struct messenger *messenger)
{
    const struct peer *peer = NULL;
    FOR_EACH_REQUEST (request, &messenger->worker.requests)
        if (!peer && request->operation == WEIR_SEND && request->state != REQUEST_DONE)
            peer = request->peer;
    log_line(WEIR_LOG_WARNING,
             "still waiting for %s to take this process's last messages; is it stopped, or slow to "
             "receive them?",
             peer ? peer_name(peer).text : "the network or weir-dpu");
}
