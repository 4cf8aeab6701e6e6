#include "host/selftest/pair.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"

bool pair_expect(struct pair *pair, bool holds, const char *otherwise)
{
    if (!holds && !*pair->failure)
        snprintf(pair->failure, sizeof pair->failure, "%s", otherwise);
    return !*pair->failure;
}

bool pair_succeeds(struct pair *pair, int status)
{
    return pair_expect(pair, status == WEIR_OK, weir_last_error());
}

static void on_accepted(void *context, struct connection *connection)
{
    struct end *end = context;
    end->connection = connection;
}

/* Its header has its number, and where its payload came from. */
static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    (void)connection;
    struct pair *pair = ((struct end *)context)->pair;
    const uint64_t offset = header->word[1];
    pair_expect(pair,
                header->word[0] == pair->received++ && header->word[2] == length &&
                    offset <= PAIR_MEMORY - length &&
                    memcmp(payload, pair->near.memory + offset, length) == 0,
                "a message arrived changed, or out of turn");
    pair->pending--;
}

bool pair_arrived_whole(struct pair *pair)
{
    return pair_expect(pair, memcmp(pair->near.memory, pair->far.memory, pair->length) == 0,
                       "the data is not in place when the card says so");
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    (void)connection;
    struct pair *pair = ((struct end *)context)->pair;
    pair_expect(pair, value == PAIR_MARK, "an immediate arrived changed");
    if (pair->first.operation.kind == TRANSPORT_WRITE)
        pair_arrived_whole(pair);
    pair->pending--;
}

static void on_filled(void *context, struct transport_slot *slot,
                      const struct transport_header *header, size_t length)
{
    (void)slot;
    struct pair *pair = ((struct end *)context)->pair;
    pair_expect(pair, header->word[2] == PAIR_MARK && length == pair->length,
                "a header arrived changed");
    pair_arrived_whole(pair);
    pair->pending--;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)connection;
    (void)status;
    pair_expect(((struct end *)context)->pair, false, reason);
}

/* A failure is left to on_ended(), which knows the cause. */
static void on_done(struct transport_operation *operation, int status)
{
    CONTAINER_OF(operation, struct pair_operation, operation)->pair->pending -= status == WEIR_OK;
}

void pair_serve(struct end *end)
{
    end->transport->ops->poll(end->transport);
    end->transport->ops->tick(end->transport, now_ns());
}

static bool step(struct pair *pair, uint64_t deadline)
{
    pair_serve(&pair->near);
    pair_serve(&pair->far);
    sched_yield();
    return pair_expect(pair, now_ns() < deadline, "nothing happened for six seconds");
}

bool pair_await(struct pair *pair, int events)
{
    pair->pending += events;
    for (uint64_t deadline = now_ns() + CHECK_WAIT; pair->pending > 0 && step(pair, deadline);)
        continue;
    return !*pair->failure;
}

void pair_prepare(struct pair *pair, size_t length)
{
    pair->length = length;
    pair->pattern++;
    for (size_t index = 0; index < length; index++) {
        pair->near.memory[index] = (uint8_t)(pair->pattern + index % 251);
        pair->far.memory[index] = (uint8_t)~pair->near.memory[index];
    }
}

bool pair_send(struct pair *pair, size_t offset, size_t length, unsigned flags)
{
    const struct transport_header header = {{pair->sent++, offset, length}};
    const uint64_t deadline = now_ns() + CHECK_WAIT;
    pair->pending++;
    while (pair->near.transport->ops->send(pair->near.connection, &header,
                                           pair->near.memory + offset, length, flags))
        if (!step(pair, deadline))
            return false;
    return true;
}

struct transport_operation *pair_describe(struct pair *pair, struct pair_operation *operation,
                                          enum transport_kind kind)
{
    operation->pair = pair;
    operation->operation = (struct transport_operation){
        .done = on_done,
        .kind = kind,
        .immediate = PAIR_MARK,
        .local = pair->near.memory,
        .region = pair->near.region,
        .length = pair->length,
        .remote = (uintptr_t)pair->far.memory,
        .key = pair->far.region->key,
    };
    return &operation->operation;
}

static bool open_end(struct pair *pair, struct end *end, const struct rdma_config *config,
                     unsigned access)
{
    static const struct transport_handlers handlers = {on_accepted, on_message, on_immediate,
                                                       on_filled, on_ended};
    const struct transport_config common = {random_word(), &handlers, end};
    end->pair = pair;
    end->memory = calloc(1, PAIR_MEMORY);
    return pair_expect(pair, end->memory != NULL, "out of memory") &&
           pair_succeeds(pair, rdma_transport_open(&common, config, &end->transport)) &&
           pair_succeeds(pair, end->transport->ops->register_memory(
                                   end->transport, end->memory, PAIR_MEMORY, access, &end->region));
}

bool pair_open(struct pair *pair, const struct rdma_config *config, bool relaxed)
{
    const unsigned access = TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_READ | TRANSPORT_REMOTE_WRITE |
                            (relaxed ? TRANSPORT_ANY_ORDER : TRANSPORT_REMOTE_ATOMIC);
    *pair = (struct pair){0};
    return open_end(pair, &pair->near, config, access) &&
           open_end(pair, &pair->far, config, access) &&
           pair_succeeds(pair, pair->near.transport->ops->connect(pair->near.transport,
                                                                  &pair->far.transport->contact,
                                                                  &pair->near.connection)) &&
           pair_send(pair, 0, 0, 0) && pair_await(pair, 0);
}

static void close_end(struct end *end)
{
    if (end->region)
        end->transport->ops->deregister_memory(end->transport, end->region);
    if (end->transport)
        end->transport->ops->close(end->transport);
    free(end->memory);
}

void pair_close(struct pair *pair)
{
    close_end(&pair->near);
    close_end(&pair->far);
}
