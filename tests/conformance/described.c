/* Buffers that are strided, or behind callbacks. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/conformance/suite.h"

enum { GAP = 0xa5, CONTIGUOUS = 0, CALLBACKS = -1 };

/* Beside those two, the size of a block. Every block is followed by a gap. */
static const int forms[] = {CONTIGUOUS, CALLBACKS, 1, 8, 100, 1024, 70000};

struct described {
    struct operation *operation;
    struct weir_buffer buffer;
    uint8_t *memory;
    size_t length, block, stride, room;
    pthread_t owner;
};

static void pack(void *base, size_t offset, void *packed, size_t length)
{
    const struct described *described = base;
    CHECK(pthread_equal(described->owner, pthread_self()), "a callback ran in another thread");
    CHECK_THAT(offset + length <= described->length);
    memcpy(packed, described->memory + offset, length);
}

static void unpack(void *base, size_t offset, const void *packed, size_t length)
{
    const struct described *described = base;
    CHECK(pthread_equal(described->owner, pthread_self()), "a callback ran in another thread");
    CHECK_THAT(offset + length <= described->length);
    memcpy(described->memory + offset, packed, length);
}

static weir_layout *vector(size_t block, size_t stride)
{
    const struct weir_layout_item item = {sizeof item, .stride = (int64_t)stride, .count = 3,
                                          .length = block};
    weir_layout *layout;
    CHECK_OK(weir_layout_create(&item, 1, 3 * (int64_t)stride, &layout));
    return layout;
}

static struct described *describe(int form, size_t length, uint32_t flags)
{
    struct described *described = allocate(1, sizeof *described);
    const size_t block = form > 0 ? (size_t)form : length + 1, stride = block + 3;
    *described = (struct described){
        .length = length, block, stride, (length / block + 1) * stride, pthread_self()};
    described->memory = memset(allocate(described->room, 1), GAP, described->room);
    described->buffer = (struct weir_buffer){sizeof described->buffer, .base = described->memory};
    if (form == CALLBACKS)
        described->buffer =
            (struct weir_buffer){sizeof described->buffer, described, NULL, pack, unpack};
    else if (form != CONTIGUOUS)
        described->buffer.layout = vector(block, stride);
    described->operation = form == CONTIGUOUS
                               ? operation_new(described->memory, length, flags)
                               : operation_new(&described->buffer, length, flags | WEIR_DESCRIBED);
    return described;
}

/* The call has read the description, and keeps the layout. */
static struct described *started(struct described *described)
{
    weir_layout_free(described->buffer.layout);
    described->operation->buffer = described->buffer.base;
    described->buffer = (struct weir_buffer){0};
    return described;
}

static void lay_out(const struct described *described, uint8_t *memory, size_t length,
                    uint64_t data)
{
    uint8_t *packed = allocate(length + 1, 1);
    pattern_fill(packed, length, data);
    for (size_t at = 0; at < length; at += described->block)
        memcpy(memory + at / described->block * described->stride, packed + at,
               smaller(described->block, length - at));
    free(packed);
}

static struct described *send_form(struct rank *rank, int to, int form, size_t length,
                                   uint64_t data, uint32_t flags)
{
    struct described *send = describe(form, length, flags);
    lay_out(send, send->memory, length, data);
    int status;
    while ((status = try_send(rank, send->operation, to, 1, data)) == WEIR_EAGAIN)
        progress(rank);
    CHECK_OK(status);
    return started(send);
}

static struct described *receive_form(struct rank *rank, int from, int form, size_t length)
{
    struct described *receive = describe(form, length, 0);
    CHECK_OK(try_receive(rank, receive->operation, from, 1, 0));
    return started(receive);
}

static void discard(struct described *described)
{
    operation_free(described->operation);
    free(described->memory);
    free(described);
}

/* It holds this many bytes of the pattern, and nothing else has been touched. */
static void expect_end(struct rank *rank, struct described *described, int status, size_t length,
                       uint64_t data)
{
    const struct weir_completion *completion = finish(rank, described->operation);
    CHECK_EQUAL(completion->status, status);
    CHECK_EQUAL(completion->length, length);
    uint8_t *expected = memset(allocate(described->room, 1), GAP, described->room);
    lay_out(described, expected, length, data);
    CHECK(memcmp(expected, described->memory, described->room) == 0,
          "%zu bytes in blocks of %zu differ", length, described->block);
    free(expected);
    discard(described);
}

static int any_form(struct rank *rank)
{
    return forms[random_below(&rank->random, COUNT_OF(forms))];
}

/* The same on every rank. */
static size_t length_of_round(const struct rank *rank, size_t round)
{
    uint64_t state = rank->job->seed + round;
    return random_below(&state, UINT64_C(2) << random_below(&state, round % 16 ? 18 : 22));
}

static void trade_forms(struct rank *rank, int other)
{
    for (size_t round = 0; round < scaled(rank, 300); round++) {
        const size_t length = length_of_round(rank, round);
        const size_t room =
            round % 5 ? length + round % 3 : random_below(&rank->random, length + 1);
        struct described *receive = NULL;
        if (round % 3 == 0)
            receive = receive_form(rank, other, any_form(rank), room);
        struct described *send =
            send_form(rank, other, any_form(rank), length, round, round % 7 ? 0 : WEIR_SYNCHRONOUS);
        if (round % 3 == 1) {
            await_probe(rank, other, 1, 0, 0);
            receive = receive_form(rank, ANY_RANK, any_form(rank), room);
        } else if (round % 3 == 2) {
            const weir_message message = await_probe(rank, other, 1, 0, WEIR_CLAIM).message;
            struct operation *claimed = (receive = describe(any_form(rank), room, 0))->operation;
            CHECK_OK(weir_receive_claimed(rank->endpoint, message, claimed->buffer, room,
                                          claimed->flags, claimed));
            started(receive);
        }
        if (random_below(&rank->random, 8) == 0) {
            progress(rank);
            usleep(200);
        }
        expect_end(rank, receive, room < length ? WEIR_ETRUNCATED : WEIR_OK, smaller(room, length),
                   round);
        expect_end(rank, send, WEIR_OK, length, round);
    }
}

static void described_exchange(struct rank *rank)
{
    trade_forms(rank, !rank->index);
}

static void described_in_two_copies(struct rank *rank)
{
    trade_forms(rank, !rank->index);
}

static void described_to_self(struct rank *rank)
{
    trade_forms(rank, rank->index);
}

/* More than the rings hold, so that some wait, and their buffers change meanwhile. */
static void described_injects(struct rank *rank)
{
    const size_t count = scaled(rank, 200);
    for (size_t i = 0; rank->index == SENDER && i < count; i++) {
        struct described *send =
            send_form(rank, RECEIVER, any_form(rank), 3000 + i, i, WEIR_INJECT);
        memset(send->memory, 0, send->room);
        discard(send);
    }
    meet_idly(rank);
    for (size_t i = 0; rank->index == RECEIVER && i < count; i++)
        expect_end(rank, receive_form(rank, SENDER, any_form(rank), 3000 + i), WEIR_OK, 3000 + i,
                   i);
}

static void described_cancel(struct rank *rank)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct described *receive = receive_form(rank, !rank->index, forms[i], LARGE);
        CHECK_OK(weir_cancel(rank->endpoint, receive->operation));
        expect_end(rank, receive, WEIR_ECANCELLED, 0, 0);
    }
    meet(rank);
}

/* The rank that computes makes no call until the other has finished. */
static void move_beside(struct rank *rank, int form, int busy)
{
    const int other = !rank->index;
    meet(rank);
    struct described *receive = receive_form(rank, other, form, 2 * MIB);
    struct described *send = send_form(rank, other, form, 2 * MIB, 7, 0);
    if (rank->index == busy)
        meet_idly(rank);
    expect_end(rank, receive, WEIR_OK, 2 * MIB, 7);
    expect_end(rank, send, WEIR_OK, 2 * MIB, 7);
    if (rank->index != busy)
        meet_idly(rank);
}

static void strided_moves_while_its_owner_computes(struct rank *rank)
{
    move_beside(rank, 8, 0);
    move_beside(rank, 1024, 0);
    move_beside(rank, 70000, 1);
}

static void strided_when_attach_ends_mid_job(struct rank *rank)
{
    move_beside(rank, 1024, 0);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    move_beside(rank, 1024, 0);
    move_beside(rank, 1024, 1);
}

/* Callbacks wait for their owner, but hold up no other message. */
static void callbacks_wait_alone(struct rank *rank)
{
    if (rank->index == SENDER) {
        struct described *waiting = send_form(rank, RECEIVER, CALLBACKS, 3 * MIB, 1, 0);
        struct described *passing = send_form(rank, RECEIVER, 8, LARGE, 2, 0);
        meet_idly(rank);
        expect_end(rank, waiting, WEIR_OK, 3 * MIB, 1);
        expect_end(rank, passing, WEIR_OK, LARGE, 2);
        return;
    }
    struct described *waiting = receive_form(rank, SENDER, CALLBACKS, 3 * MIB);
    expect_end(rank, receive_form(rank, SENDER, 8, LARGE), WEIR_OK, LARGE, 2);
    meet_idly(rank);
    usleep(20 * 1000);
    expect_end(rank, waiting, WEIR_OK, 3 * MIB, 1);
}

static void invent(void *base, size_t offset, void *packed, size_t length)
{
    (void)base, (void)offset;
    memset(packed, 1, length);
}

static void count_bytes(void *base, size_t offset, const void *packed, size_t length)
{
    CHECK_EQUAL(offset, *(size_t *)base);
    CHECK_EQUAL(((const char *)packed)[length - 1], 1);
    *(size_t *)base += length;
}

static size_t peak_bytes(void)
{
    struct rusage usage;
    CHECK_OK(getrusage(RUSAGE_SELF, &usage));
    return (size_t)usage.ru_maxrss * KIB;
}

/* A stride of zero, like callbacks that store nothing, makes a long message of little memory. */
static void described_takes_bounded_memory(struct rank *rank)
{
    const size_t length = scaled(rank, 256) * MIB, before = peak_bytes();
    for (int callbacks = 0; callbacks < 2; callbacks++) {
        char block[100];
        size_t counted = 0;
        memset(block, 1, sizeof block);
        struct weir_buffer buffer = {sizeof buffer, &counted, NULL, invent, count_bytes};
        if (callbacks == rank->index)
            buffer = (struct weir_buffer){sizeof buffer, block, .layout = vector(sizeof block, 0)};
        struct operation *operation = operation_new(&buffer, length, WEIR_DESCRIBED);
        CHECK_OK(rank->index == SENDER ? try_send(rank, operation, RECEIVER, 1, 0)
                                       : try_receive(rank, operation, SENDER, 1, 0));
        operation->buffer = buffer.base;
        CHECK_EQUAL(finish(rank, operation)->length, length);
        CHECK_EQUAL(counted, rank->index == RECEIVER && !buffer.layout ? length : 0);
        weir_layout_free(buffer.layout);
        operation_free(operation);
    }
    CHECK(peak_bytes() - before <= 16 * MIB, "%zu more bytes were resident", peak_bytes() - before);
}

static void bad_description_touches_nothing(struct rank *rank)
{
    char memory[TINY] = "intact";
    weir_layout *empty, *good = vector(1, 2), *vast = vector(1, (size_t)1 << 50);
    CHECK_OK(weir_layout_create(NULL, 0, 0, &empty));
    struct weir_buffer bad[] = {
        {0, memory, good, NULL, NULL},
        {sizeof *bad, memory, NULL, NULL, NULL},
        {sizeof *bad, memory, good, pack, unpack},
        {sizeof *bad, memory, empty, NULL, NULL},
        {sizeof *bad, memory, vast, NULL, NULL},
    };
    const weir_peer self = rank->peers[rank->index];
    inject(rank, rank->index, TINY, 1, 5);
    const weir_message message = await_probe(rank, rank->index, 1, 0, WEIR_CLAIM).message;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_EQUAL(weir_send(rank->endpoint, self, &bad[i], MIB, 1, 0, WEIR_DESCRIBED, NULL),
                    WEIR_EINVAL);
        CHECK_EQUAL(weir_receive(rank->endpoint, self, &bad[i], MIB, 1, 0, WEIR_DESCRIBED, NULL),
                    WEIR_EINVAL);
        CHECK_EQUAL(
            weir_receive_claimed(rank->endpoint, message, &bad[i], MIB, WEIR_DESCRIBED, NULL),
            WEIR_EINVAL);
    }
    expect_message(rank, start_claimed(rank, message, TINY), rank->index, TINY, 1, 5);
    CHECK_THAT(strcmp(memory, "intact") == 0);
    weir_layout_free(empty);
    weir_layout_free(good);
    weir_layout_free(vast);
}

const struct scenario described_scenarios[] = {
    SCENARIO(described_exchange, 2),
    SCENARIO(described_in_two_copies, 2, .flags = ONE_CAPACITY,
             .settings = "single_copy=off,eager_limit=100"),
    SCENARIO(described_to_self, 1, .flags = ONE_CAPACITY),
    SCENARIO(described_injects, 2, .flags = ONE_CAPACITY),
    SCENARIO(described_cancel, 2),
    SCENARIO(strided_moves_while_its_owner_computes, 2),
    SCENARIO(strided_when_attach_ends_mid_job, 2, .flags = PROCESSES_ONLY | ONE_CAPACITY),
    SCENARIO(callbacks_wait_alone, 2, .flags = ONE_CAPACITY),
    SCENARIO(described_takes_bounded_memory, 2, .flags = PROCESSES_ONLY | ONE_CAPACITY),
    SCENARIO(bad_description_touches_nothing, 1, .flags = ONE_CAPACITY),
    {0},
};
