/* A port and some addresses, and their form in a contact. */
#ifndef WEIR_TRANSPORT_TCP_ROUTE_H
#define WEIR_TRANSPORT_TCP_ROUTE_H

#include <netinet/in.h>

#include "host/transport/transport.h"

enum { ROUTE_MAX_ADDRESSES = 5 };

/* In this folder, an IPv4 address is always in its mapped IPv6 form. */
struct route {
    uint16_t port;
    bool dormant; /* the port was not listening yet */
    unsigned count;
    struct in6_addr addresses[ROUTE_MAX_ADDRESSES];
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

/* False, with the route unchanged, if a contact has no room for the address. */
bool tcp_route_add(struct route *route, const struct in6_addr *address);
/* Drops addresses from the end, but never the first, until the route packs into `room` bytes. */
void tcp_route_shorten(struct route *route, size_t room);
void tcp_route_pack(const struct route *route, uint8_t bytes[TRANSPORT_ROUTE_SIZE]);
bool tcp_route_unpack(const uint8_t bytes[TRANSPORT_ROUTE_SIZE], struct route *route);

struct in6_addr tcp_address_from_ipv4(const void *bytes);
/* Of an AF_INET or AF_INET6 socket address. */
struct in6_addr tcp_address_of(const struct sockaddr *name);
struct address_text tcp_address_text(const struct in6_addr *address);

static inline bool is_ipv4(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address);
}

#endif
