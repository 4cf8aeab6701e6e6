/* What only the shm transport promises. One process holds all the endpoints. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/transport/shm/internal.h"
#include "host/transport/shm/stores.h"

enum { NEIGHBOURS = 26, MANY_POLLS = 20000 };

static const struct transport_header header;
static uint8_t payload[TRANSPORT_MAX_PAYLOAD];
static unsigned messages, immediates, completions, endings;
static struct connection *newest;

static void on_accepted(void *context, struct connection *connection)
{
    (void)context;
    newest = connection;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *words, const void *bytes, size_t length)
{
    (void)context, (void)connection, (void)words;
    assert_memory_equal(bytes, payload, length);
    messages++;
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    (void)context, (void)connection, (void)value;
    immediates++;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)context, (void)connection, (void)reason;
    assert_int_equal(status, WEIR_ECLOSED);
    endings++;
}

static void on_done(struct transport_operation *operation, int status)
{
    (void)operation;
    assert_int_equal(status, WEIR_OK);
    completions++;
}

static struct transport *open_one(void)
{
    static const struct transport_handlers handlers = {on_accepted, on_message, on_immediate, NULL,
                                                       on_ended};
    static uint64_t identity;
    struct transport *transport;
    assert_int_equal(shm_transport_open(&(struct transport_config){++identity, &handlers, NULL},
                                        &(struct shm_config){.single_copy = true}, &transport),
                     WEIR_OK);
    messages = immediates = completions = endings = 0;
    return transport;
}

static struct connection *join(struct transport *from, const struct transport *to)
{
    struct connection *connection;
    assert_int_equal(from->ops->connect(from, &to->contact, &connection), WEIR_OK);
    return connection;
}

static void send_one(struct connection *connection, size_t length)
{
    assert_int_equal(connection->transport->ops->send(connection, &header, payload, length, 0),
                     WEIR_OK);
}

static void poll_often(struct transport *transport, int polls)
{
    while (polls-- > 0)
        transport->ops->poll(transport);
}

static size_t resident_pages(int id)
{
    struct shmid_ds facts;
    assert_int_equal(shmctl(id, IPC_STAT, &facts), 0);
    const size_t page = (size_t)getpagesize(), count = facts.shm_segsz / page;
    unsigned char *present = malloc(count);
    void *memory = shmat(id, NULL, SHM_RDONLY);
    assert_non_null(present);
    assert_int_equal(mincore(memory, count * page, present), 0);
    size_t total = 0;
    for (size_t i = SHM_HEADER_BYTES / page; i < count; i++)
        total += present[i] & 1;
    shmdt(memory);
    free(present);
    return total;
}

static void only_busy_peers_are_polled(void **state)
{
    (void)state;
    struct transport *centre = open_one();
    struct connection *neighbours[NEIGHBOURS];
    for (int i = 0; i < NEIGHBOURS; i++)
        neighbours[i] = join(open_one(), centre);
    for (unsigned burst = 0, sent = 0; burst < 2; burst++) {
        for (int round = 0; round < 200; round++) {
            for (int i = 0; i < NEIGHBOURS; i++, sent++)
                send_one(neighbours[i], 8);
            poll_often(centre, 1);
            assert_int_equal(messages, sent);
            poll_often(centre, 100);
            assert_int_equal(((struct shm_transport *)centre)->hot_count, NEIGHBOURS);
        }
        poll_often(centre, MANY_POLLS);
        assert_int_equal(((struct shm_transport *)centre)->hot_count, 1);
    }
    for (int i = 0; i < NEIGHBOURS; i++)
        centre->ops->close(neighbours[i]->transport);
    centre->ops->close(centre);
}

static void a_peek_does_not_overtake_an_end(void **state)
{
    (void)state;
    struct transport *initiator = open_one(), *target = open_one();
    struct connection *out = join(initiator, target), *back = join(target, initiator);
    struct transport_operation write = {.done = on_done, .flags = TRANSPORT_IMMEDIATE};
    struct shm_message message;
    poll_often(initiator, 1);
    initiator->ops->submit(out, &write);
    poll_often(target, 2);
    assert_int_equal(immediates, 1);
    assert_true(shm_send_small(back, &header, payload, 8));
    assert_false(shm_peek(out, 0, &message));
    poll_often(initiator, 1);
    assert_true(completions == 1 && messages == 1);
    assert_true(shm_send_small(back, &header, payload, 8));
    assert_true(shm_peek(out, 0, &message));
    initiator->ops->close(initiator);
    target->ops->close(target);
}

/* The pages go with the last of the owner and its peers, and the witness lets go of the rest. */
static void a_witness_holds_no_memory(void **state)
{
    (void)state;
    for (int owner_first = 0; owner_first < 2; owner_first++) {
        struct transport *owner = open_one(), *peer = open_one(), *witness = open_one();
        const int id = segment_of(&owner->contact);
        witness->ops->expect(witness, &owner->contact);
        send_one(join(peer, owner), sizeof payload);
        witness->ops->close(owner_first ? owner : peer);
        assert_true(resident_pages(id) > 0);
        witness->ops->close(owner_first ? peer : owner);
        assert_int_equal(resident_pages(id), 0);
        witness->ops->tick(witness, now_ns());
        assert_int_equal(shmctl(id, IPC_STAT, &(struct shmid_ds){0}), -1);
        witness->ops->close(witness);
    }
}

/* More senders than there are wide rings come and go, and each gets one. */
static void a_departed_peer_leaves_nothing(void **state)
{
    (void)state;
    struct transport *receiver = open_one();
    for (uint64_t turn = 0; turn <= SHM_WIDE_RINGS; turn++) {
        struct transport *sender = open_one();
        struct connection *connection = join(sender, receiver);
        while (!is_wide((struct shm_connection *)connection)) {
            assert_true(messages < 1000);
            send_one(connection, sizeof payload);
            poll_often(receiver, 1);
        }
        send_one(connection, sizeof payload);
        sender->ops->close(sender);
        poll_often(receiver, 2);
        assert_int_equal(endings, 1);
        receiver->ops->disconnect(newest);
        receiver->ops->tick(receiver, now_ns() + turn * SECOND);
        assert_int_equal(resident_pages(segment_of(&receiver->contact)), 0);
    }
    receiver->ops->close(receiver);
}

static void keys_differ_as_their_count_wraps(void **state)
{
    (void)state;
    struct transport *transport = open_one();
    uint32_t last = 0, wraps = 0;
    for (int use = 0; use < 16; use++) {
        struct transport_region *region;
        assert_int_equal(transport->ops->register_memory(transport, payload, 8, 0, &region), 0);
        assert_true(region->key != 0 && region->key != last);
        wraps += region->key < last;
        last = region->key;
        transport->ops->deregister_memory(transport, region);
    }
    assert_int_equal(wraps, 1);
    transport->ops->close(transport);
}

static void pack_from(void *context, void *to, size_t length)
{
    memcpy(to, context, length);
}

static void streaming_keeps_to_its_lines(void **state)
{
    (void)state;
    static _Alignas(CACHE_LINE) uint8_t ring[TRANSPORT_MAX_PAYLOAD + CACHE_LINE];
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)(1 + i % 251);
    for (size_t length = sizeof payload; length > sizeof payload - 3 * (size_t)CACHE_LINE; length--)
        for (int packs = 0; packs < 2; packs++) {
            const uint8_t *from = payload + sizeof payload - length;
            memset(ring, 0xff, sizeof ring);
            stores_stream(ring, length, packs ? pack_from : NULL, from);
            assert_memory_equal(ring, from, length);
            assert_int_equal(ring[round_up(length, CACHE_LINE)], 0xff);
        }
}

/* Whatever this machine's cores are like. It goes on into a wide ring. */
static void the_stores_may_change_at_any_message(void **state)
{
    (void)state;
    struct transport *sender = open_one(), *receiver = open_one();
    struct shm_connection *connection = (struct shm_connection *)join(sender, receiver);
    for (unsigned round = 0; round < 1000; round++) {
        for (size_t i = 0; i < sizeof payload; i++)
            payload[i] = (uint8_t)(round + i % 251);
        connection->stores.streams = round % 7 > 1;
        send_one(&connection->base, sizeof payload - round * 61 % 5000);
        poll_often(receiver, 100);
        assert_int_equal(messages, round + 1);
    }
    assert_true(is_wide(connection));
    sender->ops->close(sender);
    receiver->ops->close(receiver);
}

static void only_repeated_probes_change_the_stores(void **state)
{
    (void)state;
    const struct shm_latencies near = {70, 120, 340}, far = {70, 350, 340};
    struct shm_stores stores = {0};
    for (int probe = 0; probe < 100; probe++) {
        stores_judge(&stores, probe % 2 ? near : far);
        assert_false(stores.streams);
        assert_int_equal(stores.until_probe, probe % 2 ? SHM_BYTES_PER_PROBE : 0);
    }
    for (int probe = 0; probe < 8; probe++)
        stores_judge(&stores, far);
    assert_true(stores.streams);
    for (int probe = 0; probe < 8; probe++)
        stores_judge(&stores, near);
    assert_false(stores.streams);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_busy_peers_are_polled),
        cmocka_unit_test(a_peek_does_not_overtake_an_end),
        cmocka_unit_test(a_witness_holds_no_memory),
        cmocka_unit_test(a_departed_peer_leaves_nothing),
        cmocka_unit_test(keys_differ_as_their_count_wraps),
        cmocka_unit_test(streaming_keeps_to_its_lines),
        cmocka_unit_test(the_stores_may_change_at_any_message),
        cmocka_unit_test(only_repeated_probes_change_the_stores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
