/* Side 1 opens slots, and side 0 fills them. */
#include <stdlib.h>
#include <string.h>

#include "tests/transport/suite.h"

enum { ROOM = 2 * MIB, MANY_SLOTS = 1 << 16 };

static struct transport_region *mine;
static struct transport_slot *filled_slot;
static size_t filled_length;

static void note_fill(struct transport_slot *slot, const struct transport_header *header,
                      size_t length)
{
    CHECK(!filled_slot && slot->owner == &self);
    CHECK(painted(header, sizeof *header, length));
    filled_slot = slot;
    filled_length = length;
}

static struct peer *set_up(void)
{
    CHECK(self.transport->ops->open_slot);
    mine = new_region(ROOM, ALL_ACCESS);
    publish(mine);
    self.on_filled = note_fill;
    return pair_up();
}

static int open_slot(struct peer *peer, struct transport_slot **slot)
{
    return self.transport->ops->open_slot(peer->connection, mine, mine->address, ROOM, slot);
}

static void send_fill(struct peer *peer, size_t length)
{
    MEET();
    struct task task = task_for(peer, TRANSPORT_FILL, length ? mine : NULL, 0, length);
    task.operation.slot = OTHER->slot;
    paint(mine->address, length, length);
    paint(&task.operation.header, sizeof task.operation.header, length);
    run_task(&task, 0);
    MEET();
}

static void receive_fill(struct peer *peer, size_t length)
{
    struct transport_slot *slot;
    memset(mine->address, 0, length + 1);
    CHECK_EQUAL(open_slot(peer, &slot), WEIR_OK);
    slot->owner = &self;
    MINE->slot = slot->name;
    filled_slot = NULL;
    MEET_BY(step_absent);
    /* A card needs no call. Without one, the transport asks for those that it needs. */
    if (self.transport->pins) {
        MEET_BY(step_absent);
    } else {
        WAIT_BY(step_asleep, filled_slot == slot);
        MEET_BY(step_asleep);
    }
    CHECK(painted(mine->address, length, length) && all_zero((char *)mine->address + length, 1));
    WAIT(filled_slot == slot);
    CHECK_EQUAL(filled_length, length);
    self.transport->ops->close_slot(self.transport, slot);
}

static void fill(struct peer *peer, size_t length)
{
    (self.index == 0 ? send_fill : receive_fill)(peer, length);
}

static void every_size(void)
{
    static const size_t lengths[] = {8, 0, 1, 64, 65, 4096, 70001, ROOM - 1};
    struct peer *peer = set_up();
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        fill(peer, lengths[i]);
}

/* Slots that were closed unfilled must come back, and must not swallow a later fill. */
static void run_out(void)
{
    static struct transport_slot *slots[MANY_SLOTS];
    struct peer *peer = set_up();
    for (int round = 0; round < 2; round++) {
        size_t count = 0;
        int status = WEIR_ELIMIT;
        while (self.index == 1 && (status = open_slot(peer, &slots[count])) == WEIR_OK)
            CHECK(++count < MANY_SLOTS);
        CHECK_EQUAL(status, WEIR_ELIMIT);
        while (count > 0)
            self.transport->ops->close_slot(self.transport, slots[--count]);
        MEET();
        fill(peer, 5000);
    }
}

const struct scenario slot_scenarios[] = {
    {"slots_fill_with_no_call", every_size, 2, 0},
    {"slots_run_out_and_come_back", run_out, 2, 0},
    {0},
};
