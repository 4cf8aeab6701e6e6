#include "host/base/subnet.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum { ADDRESS_BITS = 128, IPV4_BITS = 32, IPV4_OFFSET = 12 };

bool subnet_parse(const char *text, struct subnet *subnet)
{
    char address[INET6_ADDRSTRLEN], *end;
    const size_t length = strcspn(text, "/");
    if (length >= sizeof address)
        return false;
    *(char *)mempcpy(address, text, length) = '\0';
    *subnet = (struct subnet){.address.s6_addr = {[10] = 0xff, 0xff}, .bits = ADDRESS_BITS};
    const bool short_form = inet_pton(AF_INET, address, subnet->address.s6_addr + IPV4_OFFSET) == 1;
    if (!short_form && inet_pton(AF_INET6, address, &subnet->address) != 1)
        return false;
    if (!text[length])
        return true;
    const unsigned long most = short_form ? IPV4_BITS : ADDRESS_BITS;
    const unsigned long bits = strtoul(text + length + 1, &end, 10);
    subnet->bits -= (unsigned)(most - bits);
    return end > text + length + 1 && !*end && bits <= most;
}

bool subnet_holds(const struct subnet *subnet, const struct in6_addr *address)
{
    const unsigned whole = subnet->bits / 8, rest = subnet->bits % 8;
    return IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&subnet->address) &&
           memcmp(address, &subnet->address, whole) == 0 &&
           (!rest || !((address->s6_addr[whole] ^ subnet->address.s6_addr[whole]) >> (8 - rest)));
}
