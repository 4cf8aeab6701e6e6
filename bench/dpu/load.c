/*
 * dpu-load [OPTION]...: weir-dpu's own lcores, with the same options, and load that is made inside
 * them, so that no host needs a core. Beside its real transports, each lcore polls one that plays
 * its endpoints: they post receives, and send each other 8 bytes. Prints the matches a second.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dpu/arena.h"
#include "dpu/lcores.h"
#include "host/base/random.h"

enum { PLAYERS = 4, DEPTH = 32, ROUTE = 1, WARM_US = 100000, MEASURED_US = 500000 };

struct player {
    struct connection connection;
    uint64_t posted, delivered;
};

struct generator {
    _Alignas(2 * CACHE_LINE) struct transport transport;
    struct service *service;
    unsigned turn;
    struct player players[PLAYERS];
};

static void check(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "dpu-load: %s\n", what);
    exit(EXIT_FAILURE);
}

static void say(struct player *player, union wire_header header, const void *payload, size_t length)
{
    struct generator *generator = (struct generator *)player->connection.transport;
    service_handlers.message(generator->service, &player->connection, &header.raw, payload, length);
}

static int hear(struct connection *connection, const struct transport_header *raw,
                const void *payload, size_t length, unsigned flags)
{
    const union wire_header *header = (const union wire_header *)raw;
    struct player *player = (struct player *)connection;
    (void)flags;
    if (header->type == LINK_DELIVER)
        check(length == sizeof(uint64_t) && *(const uint64_t *)payload == player->delivered++ &&
                  header->id == header->tag,
              "a message has met the wrong receive");
    return WEIR_OK;
}

static int play(struct transport *transport)
{
    struct generator *generator = (struct generator *)transport;
    struct player *sender = &generator->players[generator->turn++ % PLAYERS];
    struct player *receiver = &generator->players[generator->turn % PLAYERS];
    if (!receiver->connection.owner || !sender->connection.owner)
        return 0;
    uint64_t word = receiver->posted;
    for (uint32_t tag = 0; tag < DEPTH; tag++)
        say(receiver, (union wire_header){.type = LINK_POST, .id = tag, .tag = tag},
            &(struct wire_post){.id = ++receiver->posted, .source = sender->connection.identity},
            WIRE_SHORT_POST);
    for (uint32_t tag = 0; tag < DEPTH; tag++, word++)
        say(sender,
            (union wire_header){.type = WIRE_EAGER, .length = sizeof word, .id = ROUTE, .tag = tag},
            &word, sizeof word);
    return 2 * DEPTH;
}

static void disconnect(struct connection *connection)
{
    connection->owner = NULL;
}

static void do_nothing(struct transport *transport)
{
    (void)transport;
}

static void tick(struct transport *transport, uint64_t now)
{
    (void)transport, (void)now;
}

static void set_up(struct generator *generator, struct service *service)
{
    static const struct transport_ops ops = {.disconnect = disconnect,
                                             .send = hear,
                                             .poll = play,
                                             .tick = tick,
                                             .rearm = do_nothing,
                                             .close = do_nothing};
    const struct wire_ticket ticket = {
        .secret = quotas_ticket(service->quotas, &(struct caller){.uid = geteuid()})};
    generator->transport = (struct transport){.ops = &ops, .wake_fd = -1};
    generator->service = service;
    check(!service_add_transport(service, PATH_TCP, &generator->transport), weir_last_error());
    for (struct player *player = generator->players; player < generator->players + PLAYERS;
         player++) {
        player->connection = (struct connection){&generator->transport, .identity = random_word()};
        service_handlers.accepted(service, &player->connection);
        say(player, (union wire_header){.type = LINK_HELLO, .tag = WIRE_VERSION}, "load", 4);
        say(player,
            (union wire_header){
                .type = LINK_ATTACH, .tag = LINK_DEFAULT_CAPACITY, .data = LINK_DEFAULT_CAPACITY},
            &ticket, sizeof ticket);
    }
    for (size_t i = 0; i < PLAYERS; i++) {
        uint8_t address[WEIR_ADDRESS_SIZE];
        struct player *sender = &generator->players[i];
        address_pack(&(struct address){.version = WIRE_VERSION,
                                       .identity = sender->connection.identity,
                                       .has_path = {true}},
                     address);
        say(sender,
            (union wire_header){.type = LINK_OPEN,
                                .id = ROUTE,
                                .tag = generator->players[(i + 1) % PLAYERS].connection.identity},
            address, sizeof address);
    }
}

int main(int count, char **words)
{
    static struct options options;
    static struct lcores lcores;
    static struct generator generators[MOST_LCORES];
    check(!options_parse(words + (count > 0), &options) && !arena_start(&options) &&
              !lcores_open(&lcores, &options),
          weir_last_error());
    for (unsigned i = 0; i < lcores.count; i++)
        set_up(&generators[i], &lcores.each[i].service);
    check(!lcores_start(&lcores), weir_last_error());
    usleep(WARM_US);
    lcores_census(&lcores);
    const uint64_t start = now_ns(), before = lcores.total.counts.matched;
    usleep(MEASURED_US);
    lcores_census(&lcores);
    const struct service_counts *counts = &lcores.total.counts;
    printf("%.0f\n", (double)(counts->matched - before) * SECOND / (double)(now_ns() - start));
    check(!counts->dropped && !counts->refused && !counts->forwarded, "the load was not served");
    log_set_level(WEIR_LOG_ERROR);
    lcores_stop(&lcores, "the measurement is over");
    return EXIT_SUCCESS;
}
