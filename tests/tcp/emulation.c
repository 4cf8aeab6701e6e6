/* Two ends of the emulation, joined by queues that fill up, borrow, and deliver in fragments. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <weir.h>

#include "host/base/base.h"
#include "host/transport/emulation/emulation.h"
#include "host/transport/emulation/frame.h"
#include "host/transport/emulation/key_table.h"
#include "tests/support/seed.h"

enum { PIECE = 200, DEPTH = 512, LANE = 1000, TASKS = 400 };

struct packet {
    bool is_message; /* then word 0 counts the sender's done() calls, and word 1 its immediates */
    struct transport_header header;
    size_t length;
    uint8_t data[PIECE];
};

static struct end {
    struct emulation emulation;
    struct key_table keys;
    struct transport_region *region;
    struct packet queue[DEPTH]; /* what this end has sent */
    unsigned head, tail, room;
    const void *borrowed;
    struct packet *borrower;
    struct transport_operation tasks[TASKS];
    int statuses[TASKS];
    unsigned submitted, completed, immediates;
    _Alignas(8) uint8_t local[TASKS][LANE], exposed[TASKS][LANE];
} ends[2];

static uint64_t seed;

static uint64_t draw(uint64_t bound)
{
    return random_below(&seed, bound);
}

static struct end *other(const struct end *end)
{
    return &ends[end == ends];
}

static int send_hook(struct emulation *emulation, const struct transport_header *frame,
                     const void *data, size_t length)
{
    struct end *end = (struct end *)emulation;
    assert_true(length <= PIECE && !end->borrower);
    if (end->tail - end->head >= end->room)
        return WEIR_EAGAIN;
    struct packet *packet = &end->queue[end->tail++ % DEPTH];
    *packet = (struct packet){.header = *frame, .length = length};
    if (length > TRANSPORT_MAX_INLINE && draw(2)) {
        end->borrowed = data;
        end->borrower = packet;
        return EMULATION_BORROWED;
    }
    if (length)
        memcpy(packet->data, data, length);
    return WEIR_OK;
}

static bool allows_hook(struct emulation *emulation, uint32_t key, enum transport_kind kind,
                        uint64_t address, uint64_t length)
{
    return key_table_allows(&((struct end *)emulation)->keys, key, kind, address, length);
}

static void tell(struct end *end)
{
    if (end->tail - end->head < DEPTH)
        end->queue[end->tail++ % DEPTH] =
            (struct packet){.is_message = true, .header = {{end->completed, end->immediates}}};
}

static void immediate_hook(struct emulation *emulation, uint32_t value)
{
    struct end *end = (struct end *)emulation;
    const struct transport_operation *task = &other(end)->tasks[value];
    assert_int_equal(value, end->immediates++);
    if (task->kind == TRANSPORT_WRITE)
        assert_memory_equal(end->exposed[value], task->local, task->length);
    if (task->kind == TRANSPORT_READ)
        memset(end->exposed[value], 0, LANE); /* the data must have left */
    tell(end);
}

static const struct emulation_hooks hooks = {send_hook, allows_hook, immediate_hook, PIECE, NULL};

static void on_done(struct transport_operation *operation, int status)
{
    struct end *end = &ends[(char *)operation >= (char *)&ends[1]];
    assert_ptr_equal(operation, &end->tasks[end->completed]);
    end->statuses[end->completed++] = status;
    if (!status)
        tell(end);
}

static void deliver(struct end *from)
{
    struct end *to = other(from);
    const struct packet *packet = &from->queue[from->head % DEPTH];
    if (from->head == from->tail || packet == from->borrower)
        return;
    if (packet->is_message) {
        assert_true(to->immediates >= packet->header.word[0]);
        assert_true(to->completed >= packet->header.word[1]);
    } else if (draw(2)) {
        emulation_receive(&to->emulation, &packet->header, packet->data, packet->length);
    } else {
        emulation_begin(&to->emulation, &packet->header, packet->length);
        for (size_t at = 0, part; at < packet->length; at += part) {
            void *place = emulation_place(&to->emulation);
            part = 1 + draw(packet->length - at);
            if (place)
                memcpy(place, packet->data + at, part);
            emulation_placed(&to->emulation, part);
        }
    }
    from->head++;
}

static void act(void)
{
    struct end *end = &ends[draw(2)];
    const uint64_t choice = draw(8);
    if (choice == 0) {
        emulation_progress(&end->emulation);
    } else if (choice == 1) {
        emulation_issue(&end->emulation);
    } else if (choice < 5 && end->borrower) {
        memcpy(end->borrower->data, end->borrowed, end->borrower->length);
        end->borrower = NULL;
        emulation_give_back(&end->emulation);
    } else {
        deliver(end);
    }
}

static void run_to_rest(void)
{
    for (int i = 0; i < 2; i++) {
        if (ends[i].head != ends[i].tail || emulation_has_work(&ends[i].emulation)) {
            act();
            i = -1;
        }
    }
}

static uint8_t pattern(unsigned lane, size_t at)
{
    return (uint8_t)(1 + (7 * (size_t)lane + at) % 251);
}

static void start_afresh(void)
{
    for (struct end *end = ends; end < ends + 2; end++) {
        key_table_destroy(&end->keys);
        memset(end, 0, sizeof *end);
        emulation_init(&end->emulation, &hooks);
        end->room = 1 + (unsigned)draw(draw(2) ? 4 : DEPTH / 2);
        assert_int_equal(
            key_table_add(&end->keys, end->exposed, sizeof end->exposed,
                          TRANSPORT_REMOTE_READ | TRANSPORT_REMOTE_WRITE | TRANSPORT_REMOTE_ATOMIC,
                          &end->region),
            WEIR_OK);
    }
}

/* Each task has a lane to itself on both sides, and the source holds a pattern. */
static struct transport_operation *prepare(struct end *end, enum transport_kind kind, size_t length)
{
    const unsigned lane = end->submitted++;
    uint8_t *source = kind == TRANSPORT_WRITE ? end->local[lane] : other(end)->exposed[lane];
    for (size_t at = 0; at < length && kind <= TRANSPORT_READ; at++)
        source[at] = pattern(lane, at);
    end->tasks[lane] = (struct transport_operation){.done = on_done,
                                                    .kind = kind,
                                                    .flags = TRANSPORT_IMMEDIATE,
                                                    .immediate = lane,
                                                    .local = end->local[lane],
                                                    .length = length,
                                                    .remote = (uintptr_t)other(end)->exposed[lane],
                                                    .key = other(end)->region->key};
    return &end->tasks[lane];
}

static void check_task(const struct end *end, unsigned lane)
{
    const struct transport_operation *task = &end->tasks[lane];
    const uint8_t *there = other(end)->exposed[lane];
    assert_int_equal(end->statuses[lane], WEIR_OK);
    if (is_atomic(task->kind)) {
        uint64_t word;
        memcpy(&word, there, sizeof word);
        assert_int_equal(task->result, 5);
        assert_int_equal(word, task->kind == TRANSPORT_FETCH_ADD ? 5 + task->operand
                               : task->compare == 5              ? task->operand
                                                                 : 5);
        return;
    }
    const uint8_t *sink = task->kind == TRANSPORT_WRITE ? there : end->local[lane];
    for (size_t at = 0; at < LANE; at++)
        assert_int_equal(sink[at], at < task->length ? pattern(lane, at) : 0);
}

static void random_traffic(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        start_afresh();
        for (int i = 0; i < 2 * TASKS; i++) {
            struct end *end = &ends[i % 2];
            struct transport_operation *task = prepare(end, draw(4), draw((LANE >> draw(12)) + 1));
            if (is_atomic(task->kind)) {
                memcpy(other(end)->exposed[i / 2], &(uint64_t){5}, sizeof(uint64_t));
                task->operand = random_next(&seed);
                task->compare = 5 + draw(2);
            }
            emulation_submit(&end->emulation, task);
            for (uint64_t steps = round % 2 ? draw(20) : 0; steps; steps--)
                act();
        }
        run_to_rest();
        for (const struct end *end = ends; end < ends + 2; end++) {
            assert_true(end->completed == TASKS && end->immediates == TASKS);
            for (unsigned lane = 0; lane < TASKS; lane++)
                check_task(end, lane);
        }
    }
}

static void requests_do_not_wait_for_answers(void **state)
{
    (void)state;
    start_afresh();
    ends->room = DEPTH;
    for (int i = 0; i < TASKS; i++)
        emulation_submit(&ends->emulation, prepare(ends, TRANSPORT_READ, LANE));
    while (emulation_issue(&ends->emulation))
        continue;
    assert_int_equal(ends->tail, EMULATION_WINDOW);
}

static void fence_holds_a_write_behind_a_read(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        start_afresh();
        struct transport_operation *read = prepare(ends, TRANSPORT_READ, LANE);
        struct transport_operation *write = prepare(ends, TRANSPORT_WRITE, LANE);
        write->local = read->local;
        write->flags |= TRANSPORT_FENCE;
        emulation_submit(&ends->emulation, read);
        emulation_submit(&ends->emulation, write);
        run_to_rest();
        assert_int_equal(ends->completed, 2);
        for (size_t at = 0; at < LANE; at++)
            assert_int_equal(ends[1].exposed[1][at], pattern(0, at));
    }
}

static void refusal_spares_earlier_operations(void **state)
{
    (void)state;
    static const uint8_t zeros[2 * LANE];
    for (int round = 0; round < 36; round++) {
        start_afresh();
        emulation_submit(&ends->emulation, prepare(ends, TRANSPORT_READ, LANE));
        struct transport_operation *bad = prepare(ends, round % 4, round % 4 == 1 ? 0 : LANE);
        bad->length = LANE;
        bad->operand = 1;
        if (round % 3 == 0)
            bad->key += 1 << 20;
        else
            bad->remote = round % 3 == 1 ? (uintptr_t)ends[1].exposed + sizeof ends->exposed - 4
                                         : UINT64_MAX - 7;
        emulation_submit(&ends->emulation, bad);
        emulation_submit(&ends->emulation, prepare(ends, TRANSPORT_WRITE, LANE));
        run_to_rest();
        assert_int_equal(emulation_status(&ends[0].emulation), WEIR_EACCESS);
        assert_int_equal(emulation_status(&ends[1].emulation), WEIR_EACCESS);
        emulation_abandon(&ends->emulation, WEIR_EACCESS);
        check_task(ends, 0);
        assert_true(ends->completed == 3 && ends->statuses[1] && ends->statuses[2]);
        assert_int_equal(ends[1].immediates, 1);
        assert_memory_equal(ends[1].exposed[1], zeros, sizeof zeros);
        assert_memory_equal(ends[1].exposed[TASKS - 1], zeros, LANE);
    }
}

static void key_dies_amid_an_operation(void **state)
{
    (void)state;
    for (int kind = TRANSPORT_WRITE; kind <= TRANSPORT_READ; kind++) {
        start_afresh();
        ends[1].room = 1;
        const uint8_t *sink = kind == TRANSPORT_WRITE ? ends[1].exposed[0] : ends->local[0];
        emulation_submit(&ends->emulation, prepare(ends, kind, LANE));
        while (!sink[0])
            act();
        key_table_remove(&ends[1].keys, ends[1].region);
        run_to_rest();
        assert_int_equal(emulation_status(&ends->emulation), WEIR_EACCESS);
        assert_true(!sink[PIECE] && !ends->completed && !ends[1].immediates);
    }
}

static void senseless_frames_end_the_connection(void **state)
{
    (void)state;
    const struct {
        uint64_t word;
        size_t length;
    } frames[] = {
        {frame_word(FRAME_WRITE, 0, 8), 9},      {frame_word(FRAME_READ, 0, 8), 1},
        {frame_word(FRAME_FETCH_ADD, 0, 8), 17}, {frame_word(FRAME_FETCH_ADD, 0, 0), 16},
        {frame_word(FRAME_WRITE_DATA, 0, 8), 8}, {frame_word(FRAME_ACK, 0, 1), 0},
        {frame_word(FRAME_ACK, 0, 2), 0},        {frame_word(FRAME_READ_DATA, 0, 0), 9},
        {frame_word(FRAME_RESULT, 0, 0), 0},     {FRAME_REFUSED + 1, 0},
    };
    static const uint8_t data[PIECE];
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        start_afresh();
        emulation_submit(&ends->emulation, prepare(ends, TRANSPORT_READ, 8));
        emulation_issue(&ends->emulation);
        const struct transport_header frame = {
            {frames[i].word, (uintptr_t)ends->exposed, ends->region->key}};
        emulation_receive(&ends->emulation, &frame, data, frames[i].length);
        assert_int_equal(emulation_status(&ends->emulation), WEIR_EPEER);
        assert_int_equal(ends->completed, 0);
    }
    start_afresh();
    for (int i = 0; i <= EMULATION_WINDOW; i++) {
        assert_int_equal(emulation_status(&ends->emulation), WEIR_OK);
        emulation_receive(&ends->emulation, &(struct transport_header){{FRAME_WRITE}}, NULL, 0);
    }
    assert_int_equal(emulation_status(&ends->emulation), WEIR_EPEER);
}

static void keys_are_checked_as_their_count_wraps(void **state)
{
    (void)state;
    struct key_table table = {0};
    char bytes[16];
    const uint64_t at = (uintptr_t)bytes;
    for (uint32_t i = 0, old = 0; i < 10000; i++) {
        struct transport_region *region;
        assert_int_equal(key_table_add(&table, bytes, 16, TRANSPORT_REMOTE_READ, &region), WEIR_OK);
        assert_true(region->key && key_table_allows(&table, region->key, TRANSPORT_READ, at, 16));
        assert_false(key_table_allows(&table, region->key, TRANSPORT_WRITE, at, 16));
        assert_false(key_table_allows(&table, region->key, TRANSPORT_READ, at - 1, 16));
        assert_false(key_table_allows(&table, old, TRANSPORT_READ, at, 16));
        old = region->key;
        key_table_remove(&table, region);
        assert_false(key_table_allows(&table, old, TRANSPORT_READ, at, 16));
    }
    assert_int_equal(table.count, 1);
    key_table_destroy(&table);
}

int main(void)
{
    seed = test_seed();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_traffic),
        cmocka_unit_test(requests_do_not_wait_for_answers),
        cmocka_unit_test(fence_holds_a_write_behind_a_read),
        cmocka_unit_test(refusal_spares_earlier_operations),
        cmocka_unit_test(key_dies_amid_an_operation),
        cmocka_unit_test(senseless_frames_end_the_connection),
        cmocka_unit_test(keys_are_checked_as_their_count_wraps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
