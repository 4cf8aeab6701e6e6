/* This host's addresses: which to offer to peers, and in what order to try theirs. */
#ifndef WEIR_TRANSPORT_TCP_INTERFACES_H
#define WEIR_TRANSPORT_TCP_INTERFACES_H

#include "host/transport/tcp/route.h"
#include "host/transport/tcp/tcp.h"

struct interfaces {
    struct local_address *addresses; /* the best first */
    size_t count;
    struct route offered; /* all but the port */
    bool confined;        /* sockets use only the one address that is offered */
};

/* `choice` is tcp_config's `interface`. */
int tcp_interfaces_find(struct interfaces *interfaces, const char *choice);
void tcp_interfaces_free(struct interfaces *interfaces);
void tcp_interfaces_describe(const struct interfaces *interfaces, tcp_address_visitor *visit,
                             void *context);

/* Puts a peer's most promising addresses first, and drops those that cannot lead to it. */
void tcp_interfaces_sift(const struct interfaces *interfaces, struct route *route);

#endif
