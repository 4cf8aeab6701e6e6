/*
 * The whole service behind a transport that the input plays: clients come and go, send anything,
 * stop reading, and fail operations. A bystander, whose key no input knows, must notice nothing,
 * events must follow their headers, and everything must be free at the end.
 */
#include "tests/dpu/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dpu/arena.h"
#include "host/base/random.h"
#include "tests/dpu/fuzz_plans.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

enum { PLAYERS = 3, BYSTANDER = PLAYERS, LAST_TURNS = 4096 };

struct player {
    struct connection connection;
    bool connected, ended, deaf;
    unsigned routes; /* a bit for each that it has opened */
    uint64_t headers, messages, receives, sources;
    struct transport_operation *first, *last;
};

static struct quotas quotas;
static struct service service;
static struct transport transport;
static struct player players[PLAYERS + 1];
static const uint8_t *input, *input_end;
static bool forged; /* the input may have named the keys of schedules by itself */

static uint8_t take(void)
{
    return input < input_end ? *input++ : 0;
}

static int fake_send(struct connection *connection, const struct transport_header *raw,
                     const void *payload, size_t length, unsigned flags)
{
    static char copy[TRANSPORT_MAX_PAYLOAD];
    struct player *player = (struct player *)connection;
    const union wire_header header = {.raw = *raw};
    (void)flags;
    REQUIRE(player->connected && length <= sizeof copy);
    if (player->deaf)
        return WEIR_EAGAIN;
    if (length)
        memcpy(copy, payload, length);
    player->messages++;
    if (header.type == WIRE_EAGER || header.type == WIRE_RTS)
        player->headers += !(header.flags & WIRE_UNTAGGED);
    if (header.type == LINK_MATCH || header.type == LINK_FORWARD)
        REQUIRE(header.data && header.data <= player->headers && !length);
    if (header.type == LINK_INTRODUCE)
        REQUIRE(header.id == ++player->sources);
    if (header.type == LINK_DELIVER)
        REQUIRE(link_delivery_source(&header) - 1 < player->sources);
    return WEIR_OK;
}

static void fake_submit(struct connection *connection, struct transport_operation *operation)
{
    struct player *player = (struct player *)connection;
    REQUIRE(player->connected && player != &players[BYSTANDER]);
    REQUIRE(forged || fuzz_plans_allow(operation));
    memset(operation->local, 0, operation->length);
    operation->next = NULL;
    *(player->first ? &player->last->next : &player->first) = operation;
    player->last = operation;
}

static void complete(struct player *player, int status)
{
    for (struct transport_operation *operation; (operation = player->first);) {
        player->first = operation->next;
        operation->done(operation, status);
    }
}

static void fake_disconnect(struct connection *connection)
{
    struct player *player = (struct player *)connection;
    REQUIRE(player->connected);
    complete(player, WEIR_ECLOSED);
    player->connected = false;
}

static int fake_poll(struct transport *base)
{
    (void)base;
    return 0;
}

/* Its presence makes the service publish receives. */
static int fake_open_slot(struct connection *connection, const struct transport_region *region,
                          void *buffer, size_t length, struct transport_slot **slot)
{
    (void)connection, (void)region, (void)buffer, (void)length, (void)slot;
    abort();
}

static void say(struct player *player, union wire_header header, const void *payload, size_t length)
{
    service_handlers.message(&service, &player->connection, &header.raw, payload, length);
}

static void arrive(struct player *player, uint64_t identity, unsigned manners)
{
    *player = (struct player){{&transport, .identity = identity}, .connected = true};
    service_handlers.accepted(&service, &player->connection);
    if (manners % 16)
        say(player, (union wire_header){.type = LINK_HELLO, .tag = WIRE_VERSION}, "fuzz", 4);
    const struct wire_ticket ticket = {
        quotas_ticket(&quotas, &(struct caller){.is_remote = true}) + (manners == 7),
        .uid = player == &players[BYSTANDER] ? 0 : 1 + manners / 8 % 2};
    if (manners % 8)
        say(player,
            (union wire_header){.type = LINK_ATTACH, .tag = manners / 32, .data = manners % 4},
            &ticket, sizeof ticket);
}

static void leave(struct player *player, int status)
{
    if (!player->connected || player->ended)
        return;
    complete(player, status);
    player->ended = true;
    service_handlers.ended(&service, &player->connection, status, "it has left");
}

static void say_anything(struct player *player)
{
    static uint8_t payload[TRANSPORT_MAX_PAYLOAD];
    union wire_header header;
    for (size_t i = 0; i < sizeof header; i++)
        ((uint8_t *)&header)[i] = take();
    const size_t size = take();
    for (size_t i = 0; i < smaller(size, WEIR_ADDRESS_SIZE); i++)
        payload[i] = take();
    forged |= header.type == WIRE_RTS || header.type == LINK_POST ||
              (header.type >= PLAN_DEFINE && header.type <= RUN_ABORT);
    say(player, header, payload, size < 128 ? size : (size - 127) * 64);
}

static void open_route(struct player *player, uint32_t other)
{
    player->routes |= 1U << other;
    uint8_t address[WEIR_ADDRESS_SIZE];
    address_pack(&(struct address){.version = WIRE_VERSION,
                                   .identity = player->connection.identity,
                                   .has_path = {true}},
                 address);
    say(player, (union wire_header){.type = LINK_OPEN, .id = other, .tag = other}, address,
        sizeof address);
}

/* Messages of the right form, with small numbers, reach the states that lie behind the parser. */
static void say_something_likely(struct player *player, unsigned kind)
{
    static const uint8_t plain[] = {LINK_SYNC, LINK_RETIRE, TUPLE_KNOWN, TUPLE_RETURNED, LINK_PING};
    const unsigned a = take(), b = take();
    const uint32_t other = a % PLAYERS + 1, key = b % 8 != 0;
    const uint64_t length = (uint64_t)b << 11;
    union wire_header header = {.id = other, .tag = a / 64};
    if (kind == 0) {
        open_route(player, other);
    } else if (kind <= 2) {
        header.type = LINK_POST;
        header.flags = (b % 16 == 1) | (a & 8 ? LINK_HAS_SLOT : 0);
        header.data = a / 16 % 4;
        const struct wire_post post = {
            ++player->receives, a & 4 ? other : 0, b % 32 == 2, 0, length, key, 0};
        say(player, header, &post, b % 8 == 7 ? WIRE_SHORT_POST : sizeof post);
    } else if (kind == 3) {
        header.type = WIRE_RTS;
        say(player, header, &(struct wire_rts){length, 0, key, .send = a}, sizeof(struct wire_rts));
    } else if (kind == 4) {
        header.type = b % 32 == 1 ? WIRE_MORE : WIRE_EAGER;
        header.flags = b % 32 == 2;
        header.length = b % 32 == 3 ? 8 : 4;
        say(player, header, "word", 4);
    } else {
        header.type = plain[b % COUNT_OF(plain)];
        header.tag = header.type < WIRE_FIRST_TUPLE ? player->receives - a / 64 : a / 64;
        say(player, header, NULL, 0);
    }
}

static void say_if_there(unsigned index, union wire_header header, const void *payload,
                         size_t length)
{
    if (players[index].connected && !players[index].ended)
        say(&players[index], header, payload, length);
}

static void open_route_once(unsigned index, unsigned other)
{
    struct player *player = &players[index];
    if (player->connected && !player->ended && !(player->routes & 2U << other))
        open_route(player, other + 1);
}

/* The daemon takes a player that is away for another daemon. */
static int fake_connect(struct transport *base, const struct transport_contact *contact,
                        struct connection **connection)
{
    if (contact->identity - 1 >= PLAYERS)
        return FAIL(WEIR_EPEER, "nobody is there");
    struct player *player = &players[contact->identity - 1];
    if (!player->connected)
        *player = (struct player){{base, .identity = contact->identity}, .connected = true};
    *connection = &player->connection;
    return WEIR_OK;
}

static void step(void)
{
    const unsigned choice = take(), index = choice % PLAYERS, action = choice / PLAYERS;
    struct player *player = &players[index];
    if (!player->connected)
        arrive(player, index + 1, take());
    else if (action < 20 || player->ended)
        service_turn(&service, 0);
    else if (action < 28)
        complete(player, WEIR_OK);
    else if (action < 31)
        player->deaf = action == 28;
    else if (action == 31)
        leave(player, take() % 2 ? WEIR_ECLOSED : WEIR_EPEER);
    else if (action == 32)
        say_anything(player);
    else if (action >= 78)
        fuzz_plans_move(&(struct fuzz_stage){take, say_if_there, open_route_once}, index);
    else
        say_something_likely(player, action < 36 ? 0 : action % 5 + 1);
}

void fuzz_start_arena(void)
{
    static struct options options;
    if (!options.memory)
        REQUIRE(!options_parse((char *[]){NULL}, &options) && !arena_start(&options));
}

static void start(void)
{
    static const struct transport_ops ops = {.connect = fake_connect,
                                             .disconnect = fake_disconnect,
                                             .send = fake_send,
                                             .submit = fake_submit,
                                             .open_slot = fake_open_slot,
                                             .poll = fake_poll};
    static struct options options;
    transport.ops = &ops;
    transport.contact.identity = FUZZ_DAEMON;
    REQUIRE(
        !options_parse((char *[]){"--clients=4", "--endpoints=4", "--posted=6", NULL}, &options));
    fuzz_start_arena();
    quotas_open(&quotas, &options);
    REQUIRE(!service_open(&service, &quotas));
    REQUIRE(!service_add_transport(&service, PATH_NETWORK, &transport));
    arrive(&players[BYSTANDER], random_word(), 255 - 64);
    service_turn(&service, 0);
    /* The leak checker does not look in DPDK's tables, which alone hold this. */
    static void *volatile ticket;
    ticket =
        index_find(&quotas.tickets, quotas_ticket(&quotas, &(struct caller){.is_remote = true}), 0);
    REQUIRE(ticket);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!transport.ops)
        start();
    const uint64_t memory = quotas.used[QUOTA_MEMORY];
    forged = false;
    for (input = data, input_end = data + size; input < input_end;)
        step();
    for (size_t index = 0; index < PLAYERS; index++)
        leave(&players[index], WEIR_ECLOSED);
    for (int turns = 0; !TAILQ_EMPTY(&service.active); turns++) {
        REQUIRE(turns < LAST_TURNS);
        service_turn(&service, 0);
    }
    size_t chunks = 0;
    for (const struct chunk *chunk = STAILQ_FIRST(&service.free_chunks); chunk;
         chunk = STAILQ_NEXT(chunk, link))
        chunks++;
    REQUIRE(service.counts.clients == 1 && service.counts.endpoints == 1);
    REQUIRE(service.counts.routes == 0 && chunks == CHUNKS);
    REQUIRE(quotas.used[QUOTA_CLIENTS] == 1 && quotas.used[QUOTA_ENDPOINTS] == 1);
    REQUIRE(!quotas.used[QUOTA_ROUTES] && !quotas.strangers && quotas.users.count == 1);
    REQUIRE(quotas.used[QUOTA_MEMORY] == memory && LIST_EMPTY(&service.runs));
    REQUIRE(!quotas.strangers_backlog);
    REQUIRE(players[BYSTANDER].connected && players[BYSTANDER].messages == 1);
    return 0;
}

const struct service_counts *fuzz_counts(void)
{
    return &service.counts;
}
