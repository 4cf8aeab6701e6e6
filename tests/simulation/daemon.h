/* The real service of weir-dpu. Its types and the library's share names, so it sees no world.h. */
#ifndef WEIR_TESTS_SIMULATION_DAEMON_H
#define WEIR_TESTS_SIMULATION_DAEMON_H

#include "host/daemon/locate.h"
#include "host/wire/address.h"

enum { DAEMON_IDENTITY = 0xdae, DAEMON_LCORES = 2 };

/* `open` gives NULL for a kind of path that there is not. */
int daemon_start(unsigned count, uint64_t link_delay,
                 struct transport *(*open)(enum path_kind kind,
                                           const struct transport_config *config));
/* Chance chooses the lcore. */
void daemon_answer(uint64_t chance, struct daemon_contacts *contacts);
void daemon_step(uint64_t chance, uint64_t now);
/* What its engines hold. */
uint64_t daemon_depth(void);
bool daemon_is_empty(void);
/* False if it has dropped a client. */
bool daemon_stop(void);

#endif
