/*
 * port:2, forms:2, addresses:16. Each address has two bits of `forms`, the first the lowest, and
 * the highest bit marks a dormant port. A sparse IPv6 address is a mask of 16 bits, and then the
 * bytes that are not zero.
 */
#include "host/transport/tcp/route.h"

#include <arpa/inet.h>
#include <string.h>

enum form { FORM_NONE, FORM_IPV4, FORM_IPV6, FORM_SPARSE };
enum { FIRST_ADDRESS = 4, IPV4_AT = 12, IPV4_BYTES = 4, IPV6_BYTES = 16, MASK_BYTES = 2 };
enum { DORMANT = 1 << 15 };

static unsigned get16(const uint8_t *bytes)
{
    return bytes[0] | (unsigned)bytes[1] << 8;
}

static void put16(uint8_t *bytes, unsigned value)
{
    bytes[0] = (uint8_t)value;
    bytes[1] = (uint8_t)(value >> 8);
}

struct packed {
    enum form form;
    size_t size;
    uint8_t bytes[MASK_BYTES + IPV6_BYTES];
};

static struct packed pack(const struct in6_addr *address)
{
    struct packed packed = {FORM_SPARSE, MASK_BYTES, {0}};
    unsigned mask = 0;
    for (unsigned i = 0; i < IPV6_BYTES; i++) {
        if (address->s6_addr[i]) {
            mask |= 1U << i;
            packed.bytes[packed.size++] = address->s6_addr[i];
        }
    }
    put16(packed.bytes, mask);
    if (is_ipv4(address) || packed.size >= IPV6_BYTES) {
        packed.form = is_ipv4(address) ? FORM_IPV4 : FORM_IPV6;
        packed.size = is_ipv4(address) ? IPV4_BYTES : IPV6_BYTES;
        memcpy(packed.bytes, address->s6_addr + IPV6_BYTES - packed.size, packed.size);
    }
    return packed;
}

static size_t packed_size(const struct route *route)
{
    size_t size = FIRST_ADDRESS;
    for (unsigned i = 0; i < route->count; i++)
        size += pack(&route->addresses[i]).size;
    return size;
}

void tcp_route_shorten(struct route *route, size_t room)
{
    while (route->count > 1 && packed_size(route) > room)
        route->count--;
}

bool tcp_route_add(struct route *route, const struct in6_addr *address)
{
    for (unsigned i = 0; i < route->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&route->addresses[i], address))
            return true;
    if (packed_size(route) + pack(address).size > TRANSPORT_ROUTE_SIZE ||
        route->count == ROUTE_MAX_ADDRESSES)
        return false;
    route->addresses[route->count++] = *address;
    return true;
}

void tcp_route_pack(const struct route *route, uint8_t bytes[TRANSPORT_ROUTE_SIZE])
{
    uint8_t *next = bytes + FIRST_ADDRESS;
    unsigned forms = route->dormant ? DORMANT : 0;
    memset(bytes, 0, TRANSPORT_ROUTE_SIZE);
    for (unsigned i = 0; i < route->count; i++) {
        const struct packed packed = pack(&route->addresses[i]);
        forms |= packed.form << 2 * i;
        next = mempcpy(next, packed.bytes, packed.size);
    }
    put16(bytes, route->port);
    put16(bytes + 2, forms);
}

bool tcp_route_unpack(const uint8_t bytes[TRANSPORT_ROUTE_SIZE], struct route *route)
{
    const uint8_t *next = bytes + FIRST_ADDRESS, *end = bytes + TRANSPORT_ROUTE_SIZE;
    *route = (struct route){.port = (uint16_t)get16(bytes), .dormant = get16(bytes + 2) & DORMANT};
    for (unsigned forms = get16(bytes + 2) % DORMANT; forms; forms >>= 2) {
        const enum form form = forms & 3;
        if (form == FORM_NONE || route->count == ROUTE_MAX_ADDRESSES || end - next < MASK_BYTES)
            return false;
        struct in6_addr *address = &route->addresses[route->count++];
        unsigned mask = UINT16_MAX;
        if (form == FORM_IPV4) {
            *address = tcp_address_from_ipv4(&(uint32_t){0});
            mask = mask >> IPV4_AT << IPV4_AT;
        } else if (form == FORM_SPARSE) {
            mask = get16(next);
            next += MASK_BYTES;
        }
        if (end - next < __builtin_popcount(mask))
            return false;
        for (; mask; mask &= mask - 1)
            address->s6_addr[__builtin_ctz(mask)] = *next++;
    }
    return route->port && route->count;
}

struct in6_addr tcp_address_from_ipv4(const void *bytes)
{
    struct in6_addr address = {.s6_addr = {[IPV4_AT - 2] = UINT8_MAX, UINT8_MAX}};
    memcpy(address.s6_addr + IPV4_AT, bytes, IPV4_BYTES);
    return address;
}

struct in6_addr tcp_address_of(const struct sockaddr *name)
{
    return name->sa_family == AF_INET
               ? tcp_address_from_ipv4(&((const struct sockaddr_in *)name)->sin_addr)
               : ((const struct sockaddr_in6 *)name)->sin6_addr;
}

struct address_text tcp_address_text(const struct in6_addr *address)
{
    struct address_text result;
    inet_ntop(is_ipv4(address) ? AF_INET : AF_INET6,
              address->s6_addr + (is_ipv4(address) ? IPV4_AT : 0), result.text, sizeof result.text);
    return result;
}
