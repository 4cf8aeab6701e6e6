/* The transport over the kernel's TCP sockets. docs/networks.md says how it behaves. */
#ifndef WEIR_TRANSPORT_TCP_H
#define WEIR_TRANSPORT_TCP_H

#include "host/transport/transport.h"

enum { TCP_DEFAULT_CONNECT_MS = 10000, TCP_DEFAULT_TIMEOUT_MS = 60000, TCP_DEFAULT_SLOTS = 128 };

/* All zero gives the defaults. */
struct tcp_config {
    const char *interface;  /* a name, an address or a subnet; NULL or empty: any */
    const char *congestion; /* the kernel's name for an algorithm; NULL or empty: Weir chooses */
    uint16_t first_port, last_port; /* where to listen; zero: any */
    uint32_t connect_ms;            /* how long to look for a path to a peer */
    uint32_t timeout_ms;            /* a host that answers nothing for this long has vanished */
    uint32_t slots;                 /* how many may be open at once */
    bool dormant;                   /* only reserve the port, until listen() or connect() */
    size_t route_room;              /* for more addresses than the first; zero: all of the route */
    uint64_t *sent_bytes;           /* counts what sockets have taken; may be NULL */
};

/* The identity is the secret that admits peers, so all its 64 bits must be random. */
int tcp_transport_open(const struct transport_config *config, const struct tcp_config *tcp,
                       struct transport **result);

typedef void tcp_address_visitor(void *context, const char *interface, const char *address,
                                 bool offered);

/* Shows this host's addresses, the best first. */
void tcp_describe_addresses(const struct transport *transport, tcp_address_visitor *visit,
                            void *context);

#endif
