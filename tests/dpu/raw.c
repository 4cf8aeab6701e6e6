#include "tests/dpu/raw.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/shm/shm.h"

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *bytes, const void *payload, size_t length)
{
    struct raw *raw = context;
    const union wire_header header = {.raw = *bytes};
    (void)connection;
    if (header.type == LINK_CREDIT) {
        raw->credits += (uint32_t)header.tag;
        return;
    }
    assert_true(raw->count < COUNT_OF(raw->heard));
    struct heard *heard = &raw->heard[raw->count++];
    heard->header = header;
    memcpy(heard->payload, payload, smaller(length, sizeof heard->payload - 1));
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    (void)connection;
    (void)value;
    ((struct raw *)context)->immediates++;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)connection;
    (void)reason;
    ((struct raw *)context)->ended = status;
}

struct raw *raw_connect(void)
{
    static const struct transport_handlers handlers = {
        .message = on_message, .immediate = on_immediate, .ended = on_ended};
    struct daemon_contacts daemon;
    struct raw *raw = calloc(1, sizeof *raw);
    assert_non_null(raw);
    raw->identity = random_word();
    raw->credits = LINK_MOST_CREDITS;
    assert_int_equal(daemon_locate(daemon_place, &daemon), WEIR_OK);
    raw->ticket.secret = daemon.ticket;
    assert_int_equal(shm_transport_open(&(struct transport_config){raw->identity, &handlers, raw},
                                        &(struct shm_config){.single_copy = true}, &raw->transport),
                     WEIR_OK);
    assert_int_equal(raw->transport->ops->connect(raw->transport, &daemon.local, &raw->connection),
                     WEIR_OK);
    address_pack(&(struct address){.version = WIRE_VERSION,
                                   .host = "raw",
                                   .identity = raw->identity,
                                   .node = shm_node(),
                                   .has_path = {[PATH_LOCAL] = true}},
                 raw->address);
    return raw;
}

struct raw *raw_greet(void)
{
    struct raw *raw = raw_connect();
    raw_send(raw, (union wire_header){.type = LINK_HELLO, .tag = WIRE_VERSION}, "raw", 3);
    return raw;
}

struct raw *raw_attach(uint64_t capacity)
{
    struct raw *raw = raw_greet();
    raw_send(raw, (union wire_header){.type = LINK_ATTACH, .tag = capacity, .data = capacity},
             &raw->ticket, sizeof raw->ticket);
    assert_int_equal(raw_expect(raw, LINK_ATTACHED)->header.tag, capacity);
    return raw;
}

void raw_close(struct raw *raw)
{
    raw->transport->ops->close(raw->transport);
    free(raw);
}

void raw_poll(struct raw *raw)
{
    while (raw->transport->ops->poll(raw->transport))
        continue;
    raw->transport->ops->tick(raw->transport, now_ns());
}

void raw_send(struct raw *raw, union wire_header header, const void *payload, size_t length)
{
    AWAIT(raw->transport->ops->send(raw->connection, &header.raw, payload, length,
                                    TRANSPORT_URGENT) != WEIR_EAGAIN,
          raw_poll(raw));
    raw->credits -= link_cost(length);
}

void raw_open_route(struct raw *raw, uint32_t id, uint64_t key)
{
    raw_send(raw, (union wire_header){.type = LINK_OPEN, .id = id, .tag = key}, raw->address,
             sizeof raw->address);
}

void raw_post(struct raw *raw, uint64_t tag, struct wire_post post)
{
    raw_send(raw, (union wire_header){.type = LINK_POST, .id = 1, .tag = tag}, &post, sizeof post);
}

const struct heard *raw_expect(struct raw *raw, uint8_t type)
{
    AWAIT(raw->next < raw->count || raw->ended, raw_poll(raw));
    assert_true(raw->next < raw->count);
    assert_int_equal(raw->heard[raw->next].header.type, type);
    return &raw->heard[raw->next++];
}

void raw_expect_drop(struct raw *raw, const char *reason)
{
    AWAIT(raw->ended, raw_poll(raw));
    assert_true(raw->count > 0);
    raw->next = raw->count - 1;
    assert_says(raw_expect(raw, LINK_REFUSED)->payload, reason);
    raw_close(raw);
}
