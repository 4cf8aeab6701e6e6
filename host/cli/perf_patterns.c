/* The traffic of `weir perf`. Like ucx_perftest, it reuses one buffer for each direction. */
#include <sched.h>
#include <string.h>

#include "host/base/base.h"
#include "host/cli/perf.h"

enum { WINDOW = 64, POLL_BATCH = 16, PATIENT_POLLS = 1 << 14 };

/* Above the tags of a deep queue. */
static const uint64_t TAG_TRIAL = UINT64_C(1) << 40;
static const uint64_t TAG_SIGNAL = UINT64_C(2) << 40;

static int progress(struct side *side)
{
    struct weir_completion done[POLL_BATCH];
    done[0].size = sizeof *done;
    int count = side->weir.poll(side->endpoint, done, POLL_BATCH);
    if (count < 0)
        pair_fail(side, side->weir.last_error());
    for (int i = 0; i < count; i++) {
        if (done[i].status != WEIR_OK)
            pair_fail(side, done[i].reason ? done[i].reason : weir_strerror(done[i].status));
        if (done[i].operation == WEIR_SEND)
            side->sends--;
        else
            side->receives--;
    }
    return count;
}

static void spin(struct side *side, unsigned *vain_polls)
{
    if (progress(side) > 0)
        return;
    if (++*vain_polls % PATIENT_POLLS == 0)
        pair_idle(side);
    else if (side->crowded)
        sched_yield();
}

/* `pending` is side->sends or side->receives. */
static void await(struct side *side, const uint64_t *pending, uint64_t most)
{
    for (unsigned vain_polls = 0; *pending > most;)
        spin(side, &vain_polls);
}

static void send_from(struct side *side, const void *buffer, size_t size, uint64_t tag)
{
    uint32_t flags = size <= WEIR_INJECT_SIZE ? WEIR_INJECT : 0;
    for (unsigned vain_polls = 0;; spin(side, &vain_polls)) {
        int status = side->weir.send(side->endpoint, side->peer, buffer, size, tag, 0, flags, NULL);
        if (status == WEIR_OK)
            break;
        if (status != WEIR_EAGAIN)
            pair_fail(side, side->weir.last_error());
    }
    side->sends += flags == 0;
}

static void receive_into(struct side *side, weir_peer peer, void *buffer, size_t size, uint64_t tag)
{
    if (side->weir.receive(side->endpoint, peer, buffer, size, tag, 0, 0, NULL) < 0)
        pair_fail(side, side->weir.last_error());
    side->receives++;
}

static void send_payload(struct side *side, const struct trial *trial, uint64_t tag)
{
    send_from(side, side->outgoing, trial->size, tag);
}

static void post(struct side *side, const struct trial *trial, uint64_t tag)
{
    bool any = trial->pattern == POSTED_ANY || trial->pattern == UNEXPECTED_ANY;
    receive_into(side, any ? WEIR_ANY_PEER : side->peer, side->incoming, trial->size, tag);
}

static void give_signal(struct side *side)
{
    send_from(side, side->outgoing, 0, TAG_SIGNAL);
}

static void await_signal(struct side *side)
{
    receive_into(side, side->peer, side->incoming, 0, TAG_SIGNAL);
    await(side, &side->receives, 0);
}

static void lead_latency(struct side *side, const struct trial *trial)
{
    send_payload(side, trial, 0);
    post(side, trial, 0);
    await(side, &side->receives, 0);
}

static void follow_latency(struct side *side, const struct trial *trial)
{
    post(side, trial, 0);
    await(side, &side->receives, 0);
    send_payload(side, trial, 0);
}

static void lead_stream(struct side *side, const struct trial *trial)
{
    await(side, &side->receives, WINDOW - 1);
    post(side, trial, 0);
}

static void follow_stream(struct side *side, const struct trial *trial)
{
    await(side, &side->sends, WINDOW - 1);
    send_payload(side, trial, 0);
}

/* In a deep queue, tags are posted upwards and sent downwards: a list would be searched whole. */
static void post_all(struct side *side, const struct trial *trial)
{
    for (uint64_t tag = 0; tag < trial->depth; tag++)
        post(side, trial, tag);
}

static void send_all(struct side *side, const struct trial *trial)
{
    for (uint64_t tag = trial->depth; tag-- > 0;)
        send_payload(side, trial, tag);
}

static void lead_posted(struct side *side, const struct trial *trial)
{
    post_all(side, trial);
    give_signal(side);
    await(side, &side->receives, 0);
}

static void follow_posted(struct side *side, const struct trial *trial)
{
    await_signal(side);
    send_all(side, trial);
}

static void lead_unexpected(struct side *side, const struct trial *trial)
{
    give_signal(side);
    await_signal(side);
    post_all(side, trial);
    await(side, &side->receives, 0);
}

static void follow_unexpected(struct side *side, const struct trial *trial)
{
    follow_posted(side, trial);
    give_signal(side);
}

static const struct {
    void (*lead)(struct side *side, const struct trial *trial);
    void (*follow)(struct side *side, const struct trial *trial);
} ROUNDS[PATTERNS] = {
    [LATENCY] = {lead_latency, follow_latency},
    [STREAM] = {lead_stream, follow_stream},
    [POSTED] = {lead_posted, follow_posted},
    [UNEXPECTED] = {lead_unexpected, follow_unexpected},
    [POSTED_ANY] = {lead_posted, follow_posted},
    [UNEXPECTED_ANY] = {lead_unexpected, follow_unexpected},
};

static void settle(struct side *side)
{
    await(side, &side->receives, 0);
    await(side, &side->sends, 0);
}

double trial_lead(struct side *side, const struct trial *trial)
{
    memset(side->incoming, 0, trial->size);
    send_from(side, trial, sizeof *trial, TAG_TRIAL);
    await_signal(side);
    uint64_t start = now_ns();
    give_signal(side);
    for (uint64_t round = 0; round < trial->rounds; round++)
        ROUNDS[trial->pattern].lead(side, trial);
    settle(side);
    double elapsed = (double)(now_ns() - start);
    if (memcmp(side->incoming, side->outgoing, trial->size) != 0)
        pair_fail(side, "a message arrived with the wrong contents");
    return elapsed / (double)(trial->rounds * trial->depth * (trial->pattern == LATENCY ? 2 : 1));
}

void trials_follow(struct side *side)
{
    for (;;) {
        struct trial trial = {0};
        receive_into(side, side->peer, &trial, sizeof trial, TAG_TRIAL);
        settle(side);
        if (trial.rounds == 0)
            return;
        give_signal(side);
        await_signal(side);
        for (uint64_t round = 0; round < trial.rounds; round++)
            ROUNDS[trial.pattern].follow(side, &trial);
    }
}

void trials_stop(struct side *side)
{
    send_from(side, &(struct trial){0}, sizeof(struct trial), TAG_TRIAL);
}
