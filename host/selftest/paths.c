/* Checks every path of a transport by its data. */
#include <poll.h>
#include <stdio.h>

#include "host/selftest/pair.h"
#include "host/transport/rdma/state.h"

/* A card takes some hundred thousand messages in this time. */
#define BURST_TIME (100 * MILLISECOND)

enum { ROUNDS = 300, LEAST_BURST = 1000 };

/* Lengths on both sides of every inline limit, then a long one. The rounds wrap the queues. */
static void prepare(struct pair *pair, int round, size_t longest)
{
    pair_prepare(pair, round == ROUNDS - 1 ? longest : (size_t)round);
}

static struct transport_operation *describe(struct pair *pair, enum transport_kind kind)
{
    return pair_describe(pair, &pair->first, kind);
}

static void submit(struct pair *pair, struct transport_operation *operation)
{
    pair->near.transport->ops->submit(pair->near.connection, operation);
}

static bool run(struct pair *pair, int events)
{
    submit(pair, &pair->first.operation);
    return pair_await(pair, events);
}

static bool check_send(struct pair *pair, int round)
{
    prepare(pair, round, TRANSPORT_MAX_PAYLOAD);
    return pair_send(pair, 0, pair->length, 0) && pair_await(pair, 0);
}

/* A missing barrier or a torn doorbell shows only while the card and the processor race. */
static bool check_burst(struct pair *pair, int round)
{
    enum { OFFSETS = 241, LENGTHS = 257 };
    (void)round;
    pair_prepare(pair, OFFSETS + LENGTHS);
    const uint64_t end = now_ns() + BURST_TIME;
    for (size_t count = 0; count < LEAST_BURST || now_ns() < end; count++)
        if (!pair_send(pair, count % OFFSETS, count % LENGTHS, 0))
            return false;
    return pair_await(pair, 0);
}

static bool check_transfer(struct pair *pair, int round, enum transport_kind kind, unsigned flags)
{
    prepare(pair, round, PAIR_MEMORY);
    describe(pair, kind)->flags = flags;
    return run(pair, flags ? 2 : 1) && pair_arrived_whole(pair);
}

static bool check_write(struct pair *pair, int round)
{
    return check_transfer(pair, round, TRANSPORT_WRITE, 0);
}

static bool check_read(struct pair *pair, int round)
{
    return check_transfer(pair, round, TRANSPORT_READ, 0);
}

static bool check_immediate(struct pair *pair, int round)
{
    return check_transfer(pair, round, round % 2 ? TRANSPORT_WRITE : TRANSPORT_READ,
                          TRANSPORT_IMMEDIATE);
}

/* The write sends on what the read in front of it fetches. */
static bool check_fence(struct pair *pair, int round)
{
    enum { HALF = PAIR_MEMORY / 2 };
    prepare(pair, round, HALF);
    struct transport_operation *write = pair_describe(pair, &pair->second, TRANSPORT_WRITE);
    write->flags = TRANSPORT_FENCE;
    write->remote += HALF;
    submit(pair, describe(pair, TRANSPORT_READ));
    submit(pair, write);
    return pair_await(pair, 2) &&
           pair_expect(pair, memcmp(pair->far.memory, pair->far.memory + HALF, pair->length) == 0,
                       "a write passed the read before its fence");
}

static bool check_atomics(struct pair *pair, int round)
{
    uint64_t before = UINT64_C(0x01020304050607f8) + round, after;
    memcpy(pair->far.memory, &before, sizeof before);
    bool adds = round % 2;
    struct transport_operation *operation =
        describe(pair, adds ? TRANSPORT_FETCH_ADD : TRANSPORT_COMPARE_SWAP);
    operation->operand = PAIR_MARK;
    operation->compare = before;
    if (!run(pair, 1))
        return false;
    memcpy(&after, pair->far.memory, sizeof after);
    return pair_expect(pair,
                       operation->result == before && after == (adds ? before : 0) + PAIR_MARK,
                       "an atomic operation gave a wrong value");
}

/* Every third slot is closed unfilled, so that the next must have been drained. */
static bool check_slots(struct pair *pair, int round)
{
    struct transport *far = pair->far.transport;
    struct transport_slot *slot;
    prepare(pair, round, PAIR_MEMORY);
    if (!pair_succeeds(pair, far->ops->open_slot(pair->far.connection, pair->far.region,
                                                 pair->far.memory, pair->length, &slot)))
        return false;
    struct transport_operation *operation = describe(pair, TRANSPORT_FILL);
    operation->slot = slot->name;
    operation->header.word[2] = PAIR_MARK;
    bool works = round % 3 == 1 || run(pair, 2);
    far->ops->close_slot(far, slot);
    return works;
}

static bool check_wake(struct pair *pair, int round)
{
    struct transport *far = pair->far.transport;
    struct pollfd wake = {.fd = far->wake_fd, .events = POLLIN};
    (void)round;
    far->ops->rearm(far);
    if (!pair_send(pair, 0, 0, TRANSPORT_URGENT))
        return false;
    for (uint64_t deadline = now_ns() + CHECK_WAIT; poll(&wake, 1, 1) <= 0;) {
        pair_serve(&pair->near);
        if (!pair_expect(pair, now_ns() < deadline, "a sleeping process is not woken"))
            return false;
    }
    return pair_await(pair, 0);
}

static void report(const struct rdma_config *config, const char *subject, const char *check,
                   const struct pair *pair, struct findings *findings)
{
    char text[2 * ERROR_TEXT_SIZE];
    snprintf(text, sizeof text, "%s; %s", pair->failure,
             config->kind == RDMA_MLX5 ? "if verbs passes, use --transport verbs"
                                       : "until that is mended, use --transport tcp");
    findings_add(findings, subject, check, *pair->failure ? VERDICT_FAILED : VERDICT_OK, text);
}

void check_paths(const struct rdma_config *config, const char *subject, struct findings *findings)
{
    /* Messages' buffers have relaxed ordering, and those of windows, which take atomics, do not. */
    static const struct {
        const char *name;
        bool (*run)(struct pair *pair, int round);
        int rounds;
        bool strict;
    } checks[] = {
        {"send", check_send, .rounds = ROUNDS},
        {"burst", check_burst, .rounds = 1},
        {"write", check_write, .rounds = ROUNDS},
        {"read", check_read, .rounds = ROUNDS},
        {"immediate", check_immediate, .rounds = ROUNDS},
        {"slots", check_slots, .rounds = ROUNDS},
        {"wake-up", check_wake, .rounds = 2},
        {"fence", check_fence, .rounds = ROUNDS, .strict = true},
        {"atomics", check_atomics, .rounds = 16, .strict = true},
    };
    struct pair pair;
    bool connected = pair_open(&pair, config, true);
    const bool xrc = connected && rdma_of(pair.near.transport)->xrc;
    report(config, subject, xrc ? "connect (XRC)" : "connect (RC)", &pair, findings);
    for (size_t index = 0; connected && index < COUNT_OF(checks); index++) {
        if (index && (*pair.failure || checks[index].strict != checks[index - 1].strict)) {
            pair_close(&pair);
            connected = pair_open(&pair, config, !checks[index].strict);
        }
        for (int round = 0;
             connected && round < checks[index].rounds && checks[index].run(&pair, round);)
            round++;
        report(config, subject, checks[index].name, &pair, findings);
    }
    pair_close(&pair);
}
