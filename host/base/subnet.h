/* IP subnets. An IPv4 one is held as the IPv6 addresses that it maps to. */
#ifndef WEIR_BASE_SUBNET_H
#define WEIR_BASE_SUBNET_H

#include <netinet/in.h>
#include <stdbool.h>

struct subnet {
    struct in6_addr address;
    unsigned bits;
};

/* 10.1.0.0/16 or fd00::/64. An address alone is a subnet of one. */
bool subnet_parse(const char *text, struct subnet *subnet);
bool subnet_holds(const struct subnet *subnet, const struct in6_addr *address);

#endif
