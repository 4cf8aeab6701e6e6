/* TRANSPORT_TRY, offsets, layouts and packed sends. Side 0 is the initiator. */
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/transport/suite.h"

enum { ROOM = 4 * MIB, LONE_POLLS = 200 };
enum { BY_TARGET = 1, STRIDED_INITIATOR = 2, STRIDED_TARGET = 4 };

static const size_t lengths[] = {8, TRANSPORT_MAX_INLINE, 5000, MIB + 3};
static struct transport_region *mine;
static bool is_direct; /* whether both sides can copy in one go */

static struct peer *set_up(void)
{
    CHECK(transport_capabilities(self.transport) & TRANSPORT_CAN_TRY);
    mine = new_region(ROOM, ALL_ACCESS);
    publish(mine);
    MINE->slot = (uint32_t)getpid();
    struct peer *peer = pair_up();
    char byte;
    const struct iovec here = {&byte, 1}, there = {OTHER, 1};
    is_direct = !peer->connection->indirect &&
                process_vm_readv((pid_t)OTHER->slot, &here, 1, &there, 1, 0) == 1;
    MEET();
    return peer;
}

/* One side polls first, alone. Both sides learn the status, and check that the immediate agrees. */
static int attempt(struct task *task)
{
    struct peer *peer = task->peer;
    const uint32_t immediates = peer->immediates;
    MEET_BY(step_absent);
    if (self.index == 0)
        start_task(task, TRANSPORT_TRY | TRANSPORT_IMMEDIATE);
    MEET_BY(step_absent);
    if (self.index == (self.variant & BY_TARGET))
        for (int i = 0; i < LONE_POLLS; i++)
            step_polling();
    MEET_BY(step_absent);
    const uint64_t received = peer->received;
    MEET_BY(step_absent);
    if (self.index == 0) {
        WAIT(task->done);
        peer->immediates_sent -= task->status != WEIR_OK;
        MINE->value = (uint64_t)-task->status;
        send_message(peer, 0, 0);
    } else {
        WAIT(peer->received > received);
        CHECK_EQUAL(peer->immediates, immediates + (OTHER->value == 0));
    }
    CHECK(!peer->ended);
    return -(int)self.notices[0].value;
}

static void check_plain_operations(struct peer *peer)
{
    const uint32_t immediates = peer->immediates;
    memset(mine->address, 0, ROOM);
    publish(mine);
    MEET();
    if (self.index == 0) {
        paint(mine->address, MIB, 3);
        struct task write = task_for(peer, TRANSPORT_WRITE, mine, 0, MIB);
        struct task read = task_for(peer, TRANSPORT_READ, mine, 0, MIB);
        read.operation.local = (char *)mine->address + MIB;
        start_task(&write, 0);
        run_task(&read, TRANSPORT_FENCE | TRANSPORT_IMMEDIATE);
        CHECK(painted(read.operation.local, MIB, 3));
    } else {
        WAIT(peer->immediates > immediates);
        CHECK(painted(mine->address, MIB, 3));
    }
    MEET();
}

static void dead_key(void)
{
    struct peer *peer = set_up();
    uint8_t *bytes = map_pages(ROOM);
    struct transport_region *dead = register_bytes(bytes, ROOM, ALL_ACCESS);
    publish(dead);
    self.transport->ops->deregister_memory(self.transport, dead);
    paint(mine->address, ROOM, 1);
    MEET();
    /* More than a connection has descriptors, which an immediate that never comes must not hold. */
    for (size_t i = 0; i < 5 * COUNT_OF(lengths) * 2; i++) {
        struct task task = task_for(peer, i % 2 ? TRANSPORT_READ : TRANSPORT_WRITE, mine, 0,
                                    lengths[i / 2 % COUNT_OF(lengths)]);
        CHECK_EQUAL(attempt(&task), WEIR_EAGAIN);
    }
    CHECK(all_zero(bytes, ROOM) && painted(mine->address, ROOM, 1));
    CHECK(!is_direct || !peer->connection->indirect);
    check_plain_operations(peer);
}

/* To a plain user, the kernel refuses cross-memory attach to a process that is not dumpable. */
static void refused(void)
{
    struct peer *peer = set_up();
    CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 0), 0);
    for (int i = 0; i < 8; i++) {
        struct task task = task_for(peer, i % 2 ? TRANSPORT_READ : TRANSPORT_WRITE, mine, 0, MIB);
        CHECK_EQUAL(attempt(&task), WEIR_EAGAIN);
    }
    MINE->slot = peer->connection->indirect;
    MEET();
    CHECK(MINE->slot || OTHER->slot);
    check_plain_operations(peer);
}

/* Where a packed byte lies. The sides' blocks differ, and so end in different places. */
static size_t place_of(size_t offset, size_t block, size_t stride)
{
    return offset / block * stride + offset % block;
}

static uint8_t byte_at(size_t offset)
{
    return (uint8_t)(1 + offset % 251);
}

static void layouts(void)
{
    static const size_t offsets[] = {1234, 777};
    struct peer *peer = set_up();
    const size_t block = self.index ? 1000 : 24, offset = offsets[self.index];
    const bool strided = self.variant & (self.index ? STRIDED_TARGET : STRIDED_INITIATOR);
    const size_t stride = strided ? 2 * block + 8 : block;
    const struct weir_layout_item item = {.size = sizeof item, .count = 1, .length = block};
    weir_layout *layout = NULL;
    if (strided)
        CHECK_EQUAL(weir_layout_create(&item, 1, (int64_t)stride, &layout), WEIR_OK);
    if (layout && self.index == 1)
        self.transport->ops->set_layout(self.transport, mine, layout);
    uint8_t *bytes = mine->address, *wanted = map_pages(ROOM);
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        const enum transport_kind kind = i % 2 ? TRANSPORT_READ : TRANSPORT_WRITE;
        const size_t length = lengths[i / 2];
        memset(wanted, 0, ROOM);
        for (size_t at = 0; at < length; at++)
            wanted[place_of(offset + at, block, stride)] = byte_at(at);
        if ((self.index == 0) == (kind == TRANSPORT_WRITE))
            memcpy(bytes, wanted, ROOM);
        else
            memset(bytes, 0, ROOM);
        struct task task = task_for(peer, kind, mine, offsets[1], length);
        task.operation.offset = offset;
        task.operation.layout = layout;
        const int status = attempt(&task);
        if (status == WEIR_OK)
            CHECK(memcmp(bytes, wanted, ROOM) == 0);
        else
            CHECK(status == WEIR_EAGAIN && !is_direct);
    }
    MEET();
    self.transport->ops->deregister_memory(self.transport, mine);
    weir_layout_free(layout);
}

/* Of every kind of size, between plain messages, and more than the receiver has room for. */
static void packed_sends(void)
{
    static const size_t sizes[] = {0, 1, 32, 33, 1000, TRANSPORT_MAX_PAYLOAD};
    enum { COUNT = 700 };
    struct peer *peer = pair_up();
    if (self.index == 1) {
        WAIT_BY(step_absent, OTHER->value);
        WAIT(peer->received == 1 + COUNT);
        return;
    }
    for (size_t i = 0; i < COUNT; i++) {
        const size_t size = sizes[i % COUNT_OF(sizes)];
        int status;
        while ((status = i % 7 ? try_send_packed(peer, size) : try_send(peer, size, 0))) {
            CHECK_EQUAL(status, WEIR_EAGAIN);
            MINE->value = 1;
            step_polling();
        }
    }
}

const struct scenario capability_scenarios[] = {
    {"initiator_gives_up_on_a_dead_key", dead_key, 2, 0},
    {"target_gives_up_on_a_dead_key", dead_key, 2, BY_TARGET},
    {"initiator_gives_up_on_refusal", refused, 2, 0},
    {"target_gives_up_on_refusal", refused, 2, BY_TARGET},
    {"initiator_follows_offsets", layouts, 2, 0},
    {"target_follows_offsets", layouts, 2, BY_TARGET},
    {"initiator_follows_its_layout", layouts, 2, STRIDED_INITIATOR},
    {"initiator_follows_the_other_layout", layouts, 2, STRIDED_TARGET},
    {"initiator_follows_both_layouts", layouts, 2, STRIDED_INITIATOR | STRIDED_TARGET},
    {"target_follows_its_layout", layouts, 2, BY_TARGET | STRIDED_TARGET},
    {"target_follows_the_other_layout", layouts, 2, BY_TARGET | STRIDED_INITIATOR},
    {"target_follows_both_layouts", layouts, 2, BY_TARGET | STRIDED_INITIATOR | STRIDED_TARGET},
    {"packed_sends", packed_sends, 2, 0},
    {0},
};
