#include "host/worker/credits.h"

#include "host/worker/worker.h"

/* An application that polls this often, and takes none of a backlog, waits for something else. */
enum { POLLS_OF_NEGLECT = 64 };

bool credits_await(struct peer *peer)
{
    if (peer->credit_state == CREDITS_FLOWING) {
        peer->credit_state = CREDITS_ASKED;
        worker_post(peer->worker, &peer->control, &(union wire_header){.type = WIRE_CREDIT_REQUEST},
                    NULL, 0, TRANSPORT_URGENT);
    }
    return peer->credit_state == CREDITS_ASKED;
}

void credits_on_grant(struct peer *peer, const union wire_header *header)
{
    peer->credits += (uint32_t)header->tag;
    peer->credit_state = header->flags & WIRE_DENIED ? CREDITS_DENIED : CREDITS_FLOWING;
}

ASIDE static void grant(struct peer *peer, enum wire_flags flags)
{
    struct credit_account *account = &peer->account;
    const union wire_header header = {.type = WIRE_CREDIT, .flags = flags, .tag = account->owed};
    const bool starved = account->starved;
    peer->worker->credits.starved -= starved;
    account->starved = false;
    account->owed = 0;
    worker_post(peer->worker, &peer->control, &header, NULL, 0, starved ? TRANSPORT_URGENT : 0);
}

void credits_return(struct peer *peer, size_t cost)
{
    peer->account.owed += (uint32_t)cost;
    if (UNLIKELY(peer->account.owed >= EAGER_CREDITS / 4))
        grant(peer, 0);
}

static void restart_patience(struct peer *peer)
{
    peer->account.polls = peer->worker->polls;
    peer->account.since = 0;
}

static void list(struct peer *peer)
{
    if (peer->account.listed)
        return;
    restart_patience(peer);
    peer->account.listed = true;
    peer->account.next = peer->worker->credits.accounts;
    peer->worker->credits.accounts = peer;
}

void credits_withhold(struct peer *peer, size_t cost)
{
    struct worker *worker = peer->worker;
    peer->account.withheld += (uint32_t)cost;
    peer->account.backlog += cost;
    worker->credits.used += cost;
    counter_raise(&worker->counters.peak_unexpected_bytes, worker->credits.used);
    list(peer);
}

void credits_release(struct peer *peer, size_t cost)
{
    struct credit_account *account = &peer->account;
    ASSERT(account->withheld <= account->backlog && cost <= account->backlog);
    account->backlog -= cost;
    peer->worker->credits.used -= cost;
    /* While part of the backlog has been credited already, half the pace lets it shrink. */
    const size_t due =
        account->withheld > account->backlog ? account->withheld - account->backlog : 0;
    const size_t earned = smaller(account->withheld, larger(due, cost / 2));
    account->withheld -= (uint32_t)earned;
    restart_patience(peer);
    credits_return(peer, earned);
}

void credits_on_request(struct peer *peer)
{
    peer->worker->credits.starved += !peer->account.starved;
    peer->account.starved = true;
    list(peer);
    restart_patience(peer);
    task_schedule(&peer->worker->tasks, &peer->worker->credits.review);
}

/*
 * Every peer may still spend its credits, so that much of the budget is spoken for. A peer that has
 * yet to connect starts with some too, and nobody knows how many of those there are.
 */
static bool has_room(const struct credits *credits)
{
    enum { LATECOMERS = 64 };
    const uint64_t spoken_for = (uint64_t)credits->senders * EAGER_CREDITS +
                                smaller(credits->budget / 2, (size_t)LATECOMERS * EAGER_CREDITS);
    return credits->used + spoken_for <= credits->budget;
}

/*
 * An absent application gets a nanosecond for each byte of the backlog. So one that takes a message
 * every 10 ms has a backlog of 10 MB at most, and one that takes none receives all, ever more
 * slowly.
 */
static bool is_neglected(struct peer *peer, uint64_t now)
{
    struct credit_account *account = &peer->account;
    if (!account->since)
        account->since = now;
    return peer->worker->polls - account->polls > POLLS_OF_NEGLECT ||
           (account->starved && now && now - account->since >= account->backlog);
}

static void relieve(struct peer *peer)
{
    struct credit_account *account = &peer->account;
    const bool affordable = !account->withheld || has_room(&peer->worker->credits);
    const uint32_t excused = affordable ? account->withheld : 0;
    account->withheld -= excused;
    restart_patience(peer);
    if (account->starved) {
        account->owed += excused;
        grant(peer, affordable ? 0 : WIRE_DENIED);
    } else {
        credits_return(peer, excused);
    }
}

/* `now` is zero between ticks. */
void credits_review(struct worker *worker, uint64_t now)
{
    for (struct peer **link = &worker->credits.accounts, *peer; (peer = *link);) {
        struct credit_account *account = &peer->account;
        if (peer->status || is_neglected(peer, now))
            relieve(peer);
        account->listed = !peer->status && (account->withheld || account->starved);
        if (account->listed)
            link = &account->next;
        else
            *link = account->next;
    }
}

int credits_review_starved(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, credits.review);
    const uint32_t starved = worker->credits.starved;
    credits_review(worker, 0);
    if (worker->credits.starved)
        task_schedule(&worker->tasks, task);
    return (int)(starved - worker->credits.starved);
}
