/*
 * The simulated transport. It takes every liberty that host/transport/transport.h allows, and fails
 * the episode if its caller takes one that it does not.
 */
#ifndef WEIR_TESTS_SIMULATION_NETWORK_H
#define WEIR_TESTS_SIMULATION_NETWORK_H

#include "host/transport/emulation/emulation.h"
#include "tests/simulation/daemon.h"
#include "tests/simulation/world.h"

enum { MOST_PORTS = PATHS * (MOST_RANKS + DAEMON_LCORES), MOST_KEYS = 1024 };

enum packet_kind { MESSAGE, FRAME, IMMEDIATE, FILLED, DONE };

struct packet {
    TAILQ_ENTRY(packet) link;
    enum packet_kind kind;
    struct transport_operation *operation; /* DONE */
    int status;
    uint32_t value; /* an immediate, or a slot's name */
    size_t length;
    struct transport_header header;
    char payload[]; /* of DONE: what a card has read */
};

/* One end of a connection. */
struct end {
    struct connection connection;
    struct port *port;
    struct end *other;
    TAILQ_HEAD(packets, packet) incoming;
    size_t messages;                          /* among those */
    struct transport_operation *first, *last; /* ours, whose data has yet to move */
    int cut;                                  /* not zero once nothing more moves: why */
    bool known, ended, disconnected;          /* what the owner has heard and done */
    struct emulation emulation;
};

struct key {
    struct transport_region region;
    const struct weir_layout *layout;
    unsigned access;
    bool lives;
};

struct slot {
    struct transport_slot slot;
    struct end *end; /* NULL once it is closed */
    char *buffer;
    size_t length;
    bool filled;
};

struct port {
    struct transport transport;
    struct transport_ops ops;
    struct transport_config config;
    enum path_kind kind;
    unsigned traits;
    struct rank *rank; /* NULL for the daemon's */
    int status;        /* WEIR_ECLOSED, or WEIR_EPEER if it has died */
    bool polling;
    void *shared;
    struct end *ends[MOST_PORTS];
    unsigned end_count, key_count, slot_count, live_keys, live_slots;
    /* Neither is used twice, so that every stale name is noticed. */
    struct key keys[MOST_KEYS];
    struct slot slots[MOST_KEYS];
};

/* network.c */
struct transport *network_open(enum path_kind kind, const struct transport_config *config,
                               size_t shared_bytes);
/* NULL stands for the daemon. */
void network_kill(const struct rank *rank);
/* Moves some data of some operation. */
void network_step(void);
/* Whether nothing is on its way to anybody who lives. */
bool network_is_quiet(void);
void network_reset(void);

/* operations.c */
void operations_install(struct port *port);
struct packet *packet_append(struct end *to, enum packet_kind kind, size_t length);
void connection_cut(struct end *end, int status);
bool port_allows(struct port *port, uint32_t key, enum transport_kind kind, uint64_t address,
                 uint64_t length);
void operations_step(struct end *end);
void operations_deliver(struct end *end, struct packet *packet);
void operations_fail(struct end *end, int status);

static inline struct port *port_of(const struct transport *transport)
{
    return (struct port *)transport;
}

#endif
