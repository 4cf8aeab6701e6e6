/* Writes, reads, immediates, fences and atomics. Side 0 is the initiator, the last the target. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/transport/suite.h"

enum { MARGIN = 128, BLOCK = 300 * KIB, BLOCKS = 8 };

static struct transport_region *mine;

static struct peer *set_up(size_t length)
{
    mine = new_region(length, ALL_ACCESS);
    publish(mine);
    MEET();
    return connect_to(self.count - 1 - self.index);
}

/* Moves bytes between odd offsets, and checks that their neighbours stay as they were. */
static void move_and_check(struct peer *peer, enum transport_kind kind, size_t length)
{
    bool source = (self.index == 0) == (kind == TRANSPORT_WRITE);
    size_t offsets[] = {MARGIN + length % 7, MARGIN + length % 13};
    uint8_t *bytes = (uint8_t *)mine->address + offsets[self.index];
    memset(mine->address, 0, length + 3 * (size_t)MARGIN);
    if (source)
        paint(bytes, length, length);
    MEET();
    if (self.index == 0) {
        struct task task = task_for(peer, kind, mine, offsets[1], length);
        task.operation.local = bytes;
        run_task(&task, 0);
    }
    MEET();
    CHECK(painted(bytes, length, length));
    CHECK(all_zero(bytes - MARGIN, MARGIN) && all_zero(bytes + length, MARGIN));
}

static void every_size(void)
{
    static const size_t lengths[] = {0,    1,    7,    8,     63,    64,      65,         255,
                                     4095, 4096, 8193, 65536, 65537, MIB + 1, 8 * MIB + 9};
    struct peer *peer = set_up(18 * (size_t)MIB);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        move_and_check(peer, self.variant, lengths[i]);
    if (!self.light) {
        move_and_check(peer, self.variant, 8 * (size_t)MIB);
        move_and_check(peer, self.variant, 17 * (size_t)MIB + 3);
    }
}

static void without_a_region(void)
{
    struct peer *peer = set_up(KIB);
    uint8_t bytes[TRANSPORT_MAX_INLINE];
    paint(bytes, sizeof bytes, 1);
    struct task small = task_for(peer, TRANSPORT_WRITE, NULL, 0, sizeof bytes);
    small.operation.local = bytes;
    run_task(&small, 0);
    for (int kind = TRANSPORT_WRITE; kind <= TRANSPORT_READ; kind++) {
        struct task empty = task_for(peer, kind, NULL, 0, 0);
        empty.operation.remote = empty.operation.key = 0;
        run_task(&empty, TRANSPORT_IMMEDIATE);
    }
    WAIT(peer->immediates == 2);
    CHECK(painted(mine->address, sizeof bytes, 1));
}

static void read_only_sources(void)
{
    struct peer *peer = set_up(BLOCK);
    uint8_t *constant = map_pages(BLOCK);
    paint(constant, BLOCK, (uint64_t)self.index);
    CHECK_EQUAL(mprotect(constant, BLOCK, PROT_READ), 0);
    struct transport_region *source = register_bytes(constant, BLOCK, TRANSPORT_REMOTE_READ);
    struct task write = task_for(peer, TRANSPORT_WRITE, source, 0, BLOCK);
    run_task(&write, 0);
    MEET();
    CHECK(painted(mine->address, BLOCK, (uint64_t)peer->index));
    memset(mine->address, 0, BLOCK);
    publish(source);
    MEET();
    struct task read = task_for(peer, TRANSPORT_READ, mine, 0, BLOCK);
    run_task(&read, 0);
    CHECK(painted(mine->address, BLOCK, (uint64_t)peer->index));
}

static uint8_t *block(size_t number)
{
    return (uint8_t *)mine->address + number * BLOCK;
}

static struct task block_task(struct peer *peer, enum transport_kind kind, size_t local,
                              size_t remote)
{
    struct task task = task_for(peer, kind, mine, remote * BLOCK, BLOCK);
    task.operation.local = block(local);
    return task;
}

/* Each immediate follows ten messages and two blocks. The target then reuses the blocks. */
static void check_and_reuse_blocks(struct peer *peer)
{
    CHECK(peer->received >= 10 * (uint64_t)peer->immediates);
    for (size_t i = 2 * (size_t)peer->immediates - 2; i < 2 * (size_t)peer->immediates; i++) {
        CHECK(painted(block(i), BLOCK, i));
        memset(block(i), 0, BLOCK);
    }
}

static void immediates_follow(void)
{
    struct peer *peer = set_up(BLOCKS * (size_t)BLOCK);
    if ((self.index == 0) == (self.variant == TRANSPORT_WRITE))
        for (size_t i = 0; i < BLOCKS; i++)
            paint(block(i), BLOCK, i);
    self.on_immediate = check_and_reuse_blocks;
    MEET();
    if (self.index == 1) {
        WAIT(peer->immediates == BLOCKS / 2);
        return;
    }
    struct task tasks[BLOCKS], empty[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        for (int message = 0; message < 5; message++)
            send_message(peer, 3000, 0);
        /* The immediate rides on the data, or on an empty write behind it, in turn. */
        tasks[i] = block_task(peer, self.variant, i, i);
        start_task(&tasks[i], i % 4 == 1 ? TRANSPORT_IMMEDIATE : 0);
        empty[i] = task_for(peer, TRANSPORT_WRITE, NULL, 0, 0);
        start_task(&empty[i], i % 4 == 3 ? TRANSPORT_IMMEDIATE : 0);
    }
    finish_task(&empty[BLOCKS - 1]);
    for (size_t i = 0; i < BLOCKS; i++)
        CHECK(tasks[i].status == WEIR_OK && painted(block(i), BLOCK, i));
}

/* Submitted before the connection is up, and far more than any queue holds. */
static void any_number(void)
{
    size_t total = self.light ? 1500 : 70000;
    struct peer *peer = set_up(2 * total * sizeof(uint64_t));
    uint64_t *words = mine->address;
    struct task *tasks = calloc(total, sizeof *tasks);
    CHECK(tasks);
    paint(words, total * sizeof *words, 5);
    for (size_t i = 0; i < total; i++) {
        tasks[i] = task_for(peer, TRANSPORT_WRITE, mine, (total + i) * sizeof *words, 8);
        tasks[i].operation.local = &words[i];
        start_task(&tasks[i], TRANSPORT_IMMEDIATE);
    }
    for (size_t i = 0; i < total; i++)
        finish_task(&tasks[i]);
    WAIT(peer->immediates == total);
    CHECK(painted(words + total, total * sizeof *words, 5));
    free(tasks);
}

/* Each step depends on the one before: write, read back, overwrite, pass on what was read. */
static void fence(void)
{
    struct peer *peer = set_up(5 * (size_t)BLOCK);
    for (uint64_t round = 0; self.index == 0 && round < (self.light ? 2 : 20); round++) {
        paint(block(0), BLOCK, 2 * round);
        paint(block(1), BLOCK, 2 * round + 1);
        struct task steps[] = {
            block_task(peer, TRANSPORT_WRITE, 0, 0), block_task(peer, TRANSPORT_READ, 2, 0),
            block_task(peer, TRANSPORT_WRITE, 1, 0), block_task(peer, TRANSPORT_READ, 3, 0),
            block_task(peer, TRANSPORT_WRITE, 3, 1), block_task(peer, TRANSPORT_READ, 4, 1)};
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            start_task(&steps[i], TRANSPORT_FENCE);
        finish_task(&steps[COUNT_OF(steps) - 1]);
        CHECK(painted(block(2), BLOCK, 2 * round) && painted(block(4), BLOCK, 2 * round + 1));
    }
}

static uint64_t run_atomic(enum transport_kind kind, size_t word, uint64_t operand,
                           uint64_t compare)
{
    struct task task = task_for(connect_to(0), kind, NULL, word * 8, 8);
    task.operation.operand = operand;
    task.operation.compare = compare;
    run_task(&task, 0);
    return task.operation.result;
}

/* All sides, the owner too, count in one word by adding and in another by swapping. */
static void atomics(void)
{
    const uint64_t step = UINT64_C(0x100000003), each = self.light ? 30 : 300;
    uint64_t total = each * (uint64_t)self.count, guess = 0;
    set_up(KIB);
    for (uint64_t i = 0; i < each; i++) {
        self.notices[0].value += run_atomic(TRANSPORT_FETCH_ADD, 1, step, 0);
        for (uint64_t seen;
             (seen = run_atomic(TRANSPORT_COMPARE_SWAP, 2, guess + step, guess)) != guess;)
            guess = seen;
    }
    MEET();
    const uint64_t *words = mine->address;
    if (self.index == 0) {
        CHECK_EQUAL(MINE->value, step * (total * (total - 1) / 2));
        CHECK(words[0] == 0 && words[1] == step * total && words[2] == words[1] && words[3] == 0);
    }
}

static void on_self(void)
{
    struct peer *peer = set_up(3 * (size_t)BLOCK);
    paint(block(0), BLOCK, 9);
    struct task write = block_task(peer, TRANSPORT_WRITE, 0, 1);
    struct task read = block_task(peer, TRANSPORT_READ, 2, 1);
    start_task(&write, TRANSPORT_IMMEDIATE);
    run_task(&read, TRANSPORT_FENCE | TRANSPORT_IMMEDIATE);
    WAIT(peer->immediates == 2);
    CHECK(painted(block(2), BLOCK, 9));
}

/* To a plain user, the kernel then refuses cross-memory attach: one way, and later both ways. */
static void undumpable(void)
{
    struct peer *peer = set_up(2 * (size_t)MIB);
    for (int round = 0; round < 3; round++) {
        if (round == 1 + (self.index ^ self.variant))
            CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 0), 0);
        move_and_check(peer, TRANSPORT_WRITE, MIB + (size_t)round);
        move_and_check(peer, TRANSPORT_READ, MIB - (size_t)round);
    }
}

enum { ANSWERED_BY_TARGET = 1, ANSWER_IS_LONG = 2 };

static uint64_t answers_due;

static void check_end_came_first(struct peer *peer)
{
    const uint64_t ended = self.index == 0 ? peer->completed : peer->immediates;
    CHECK_EQUAL(ended, answers_due);
}

/* One side sees operations end and then sends. The other looks only when all of that is waiting. */
static void end_before_answer(void)
{
    enum { MOST = 20 };
    static const size_t lengths[] = {0, 8, 5000, 100000};
    struct transport_region *mine = new_region(100000, ALL_ACCESS);
    publish(mine);
    struct peer *peer = pair_up();
    const int answerer = self.variant & ANSWERED_BY_TARGET;
    self.on_message = check_end_came_first;
    for (uint64_t round = 1; round <= 4 * COUNT_OF(lengths); round++) {
        struct task tasks[MOST];
        const size_t count = round % 4 < 2 ? 1 : MOST;
        answers_due += count;
        MEET();
        for (size_t i = 0; self.index == 0 && i < count; i++) {
            tasks[i] = task_for(peer, round % 2 ? TRANSPORT_READ : TRANSPORT_WRITE, mine, 0,
                                lengths[(round - 1) / 4]);
            start_task(&tasks[i], TRANSPORT_IMMEDIATE);
        }
        if (self.index == answerer) {
            WAIT((self.index == 0 ? peer->completed : peer->immediates) == answers_due);
            send_message(peer, self.variant & ANSWER_IS_LONG ? 1000 : 8, 0);
            MINE->value = round;
        } else {
            WAIT_BY(step_asleep, OTHER->value >= round);
            WAIT(peer->received == 1 + round);
        }
    }
}

const struct scenario operation_scenarios[] = {
    {"writes_of_every_size", every_size, 2, TRANSPORT_WRITE},
    {"reads_of_every_size", every_size, 2, TRANSPORT_READ},
    {"operations_without_a_region", without_a_region, 2, 0},
    {"operations_from_read_only_memory", read_only_sources, 2, 0},
    {"operations_in_any_number", any_number, 2, 0},
    {"operations_on_self", on_self, 1, 0},
    {"immediates_follow_writes_and_messages", immediates_follow, 2, TRANSPORT_WRITE},
    {"immediates_follow_reads_and_messages", immediates_follow, 2, TRANSPORT_READ},
    {"fence_orders_data", fence, 2, 0},
    {"atomics_from_three_sides", atomics, 3, 0},
    {"undumpable_initiator_first", undumpable, 2, 0},
    {"undumpable_target_first", undumpable, 2, 1},
    {"immediate_precedes_a_short_sequel", end_before_answer, 2, 0},
    {"immediate_precedes_a_long_sequel", end_before_answer, 2, ANSWER_IS_LONG},
    {"done_precedes_a_short_answer", end_before_answer, 2, ANSWERED_BY_TARGET},
    {"done_precedes_a_long_answer", end_before_answer, 2, ANSWERED_BY_TARGET | ANSWER_IS_LONG},
    {0},
};
