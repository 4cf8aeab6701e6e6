/*
 * A seeded mix of everything. A side owns some lanes in each peer's region and keeps one operation
 * at most on each, so it always knows what a read must return.
 */
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/seed.h"
#include "tests/transport/suite.h"

enum { SIDES = 3, LANES = 6, LANE_BYTES = 192 * KIB, HEAD = 8 };

struct lane {
    struct task task;
    bool busy;
    uint64_t sum;     /* of the word at its head */
    uint64_t pattern; /* of the `length` bytes behind that */
    size_t length;
};

static struct lane lanes[SIDES][LANES];
static struct transport_region *local;

static uint64_t draw(uint64_t bound)
{
    return random_below(&self.random, bound);
}

static size_t draw_length(size_t most)
{
    return draw((most >> draw(self.light ? 24 : 14)) + 1);
}

static void settle(struct lane *lane)
{
    if (!lane->busy)
        return;
    finish_task(&lane->task);
    lane->busy = false;
    const struct transport_operation *operation = &lane->task.operation;
    if (operation->kind == TRANSPORT_READ)
        CHECK(painted(operation->local, operation->length, lane->pattern));
    if (operation->kind == TRANSPORT_FETCH_ADD) {
        CHECK_EQUAL(operation->result, lane->sum);
        lane->sum += operation->operand;
    }
}

static void operate(struct peer *peer, size_t number, enum transport_kind kind)
{
    struct lane *lane = &lanes[peer->index][number];
    size_t remote = ((size_t)self.index * LANES + number) * LANE_BYTES;
    unsigned flags = draw(8) ? 0 : TRANSPORT_FENCE;
    settle(lane);
    lane->busy = true;
    if (kind == TRANSPORT_FETCH_ADD) {
        lane->task = task_for(peer, kind, NULL, remote, 8);
        lane->task.operation.operand = random_next(&self.random);
        start_task(&lane->task, flags);
        return;
    }
    if (kind == TRANSPORT_WRITE) {
        lane->length = draw_length(LANE_BYTES - HEAD);
        lane->pattern = random_next(&self.random);
    }
    uint8_t *bytes = local->address;
    bytes += ((size_t)peer->index * LANES + number) * LANE_BYTES;
    paint(bytes, lane->length, kind == TRANSPORT_WRITE ? lane->pattern : ~lane->pattern);
    lane->task = task_for(peer, kind, local, remote + HEAD, lane->length);
    lane->task.operation.local = bytes;
    start_task(&lane->task, flags | (draw(3) ? 0 : TRANSPORT_IMMEDIATE));
}

static void act(void)
{
    struct peer *peer = connect_to((int)draw(SIDES));
    uint64_t choice = draw(200);
    if (choice == 0)
        usleep((useconds_t)draw(3000));
    else if (choice < 80)
        send_message(peer, draw_length(TRANSPORT_MAX_PAYLOAD), draw(9) ? 0 : TRANSPORT_URGENT);
    else
        operate(peer, draw(LANES), (enum transport_kind)draw(TRANSPORT_FETCH_ADD + 1));
}

/* Every message and immediate that anyone sent must have arrived. */
static bool all_arrived(void)
{
    uint64_t arrived = 0;
    for (int i = 0; i < SIDES; i++)
        arrived += self.peers[i].received + self.peers[i].immediates;
    return arrived == MINE->value;
}

static void mix(void)
{
    local = new_region((size_t)SIDES * LANES * LANE_BYTES, TRANSPORT_LOCAL_WRITE);
    publish(new_region(local->length, ALL_ACCESS));
    MEET();
    uint64_t steps = self.light ? 600 : 6000, turn = draw(steps);
    for (uint64_t step = 0; step < steps; step++) {
        if (self.variant && step == turn)
            CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 0), 0);
        act();
    }
    for (int i = 0; i < SIDES; i++) {
        for (size_t number = 0; number < LANES; number++) {
            operate(connect_to(i), number, TRANSPORT_READ);
            settle(&lanes[i][number]);
        }
        self.notices[i].value += self.peers[i].sent + self.peers[i].immediates_sent;
    }
    MEET();
    WAIT(all_arrived());
}

const struct scenario mix_scenarios[] = {
    {"random_mix", mix, SIDES, 0},
    {"undumpable_amid_a_random_mix", mix, SIDES, 1},
    {0},
};
