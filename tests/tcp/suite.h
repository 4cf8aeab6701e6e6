/* What only the tcp transport has to do. Scenarios run as those of tests/transport do. */
#ifndef WEIR_TESTS_TCP_SUITE_H
#define WEIR_TESTS_TCP_SUITE_H

#include "host/transport/tcp/state.h"
#include "tests/transport/sides.h"

extern const struct scenario admission_scenarios[], fault_scenarios[], path_scenarios[],
    traffic_scenarios[];

extern char last_reason[]; /* of ended(), after reopen() */

/* Gives this side a new transport and contact, and waits for the others to have theirs. */
void reopen(struct tcp_config config);

/* Moves each of two sides to a network namespace of its own. It then has no transport. */
void become_hosts(void);
/* Joins them by a link of this name, on which the sides have the addresses PREFIX1 and PREFIX2. */
void add_link(const char *name, const char *prefix);
/* While it is cut, the link drops everything without a word. */
void cut_link(const char *name, const char *prefix, bool cut);
__attribute__((format(printf, 1, 2))) void shell(const char *format, ...);

/* Waits by `step` for this long. */
void pass_time(void (*step)(void), uint64_t duration);
uint16_t port_of(const struct transport_contact *contact);
/* A plain socket that is connected to this port of loopback, or -1. */
int call_port(uint16_t port);

static inline struct tcp_connection *inside(const struct peer *peer)
{
    return (struct tcp_connection *)peer->connection;
}

#endif
