#include "host/transport/tcp/interfaces.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/subnet.h"

enum { ADDRESS_BITS = 128, IPV4_BITS = 32 };

/* What makes an address good to offer, the weightiest first. More is better. */
enum merit { CHOSEN, EXTERNAL, NOT_FOR_GUESTS, RUNNING, PRIMARY, SPEED, IPV4, EARLY, MERITS };

struct local_address {
    struct subnet subnet;
    char name[IFNAMSIZ];
    long merits[MERITS];
};

static struct subnet subnet_of(const struct ifaddrs *entry)
{
    struct subnet subnet = {tcp_address_of(entry->ifa_addr), ADDRESS_BITS};
    if (entry->ifa_netmask) {
        const struct in6_addr mask = tcp_address_of(entry->ifa_netmask);
        for (size_t i = is_ipv4(&subnet.address) ? sizeof mask - IPV4_BITS / 8 : 0; i < sizeof mask;
             i++)
            subnet.bits -= 8 - (unsigned)__builtin_popcount(mask.s6_addr[i]);
    }
    return subnet;
}

/* Bridges for a host's own containers and virtual machines seldom lead to another host. */
static bool is_for_guests(const char *name)
{
    static const char *const prefixes[] = {"docker", "br-",   "virbr", "podman",
                                           "cni",    "lxcbr", "lxdbr", "kube-"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* In Mbit/s; zero if unknown. */
static long speed_of(const char *name)
{
    char text[sizeof "/sys/class/net//speed" + IFNAMSIZ];
    snprintf(text, sizeof text, "/sys/class/net/%s/speed", name);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    const long speed = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return speed > 0 ? speed : 0;
}

/* A link-local address means nothing without the name of the peer's own interface. */
static bool is_usable(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP) ||
        (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6))
        return false;
    const struct in6_addr address = tcp_address_of(entry->ifa_addr);
    return !IN6_IS_ADDR_LINKLOCAL(&address);
}

static void add(struct interfaces *interfaces, const struct ifaddrs *entry, const char *choice)
{
    struct local_address *local = &interfaces->addresses[interfaces->count];
    local->subnet = subnet_of(entry);
    snprintf(local->name, sizeof local->name, "%s", entry->ifa_name);
    const struct in6_addr *address = &local->subnet.address;
    const bool loopback =
        is_ipv4(address) ? address->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(address);
    struct subnet wanted;
    long *merits = local->merits;
    merits[CHOSEN] = !choice || strcmp(choice, local->name) == 0 ||
                     (subnet_parse(choice, &wanted) && subnet_holds(&wanted, address));
    merits[EXTERNAL] = !loopback;
    merits[RUNNING] = !!(entry->ifa_flags & IFF_RUNNING);
    merits[NOT_FOR_GUESTS] = !is_for_guests(local->name);
    merits[PRIMARY] = true;
    for (const struct local_address *other = interfaces->addresses; other < local; other++)
        if (other->merits[CHOSEN] && strcmp(other->name, local->name) == 0)
            merits[PRIMARY] = false;
    merits[SPEED] = loopback || !merits[CHOSEN] ? 0 : speed_of(local->name);
    merits[IPV4] = is_ipv4(address);
    merits[EARLY] = -(long)interfaces->count++;
}

static int by_merit(const void *one, const void *other)
{
    const struct local_address *a = one, *b = other;
    for (int i = 0; i < MERITS; i++)
        if (a->merits[i] != b->merits[i])
            return a->merits[i] > b->merits[i] ? -1 : 1;
    return 0;
}

static int none_chosen(const struct interfaces *interfaces, const char *choice)
{
    char list[ERROR_TEXT_SIZE / 2] = "";
    if (!interfaces->count)
        return FAIL(WEIR_ENOTFOUND, "no network interface is up with an address; bring one up");
    for (size_t i = 0, used = 0; i < interfaces->count && used < sizeof list; i++) {
        const struct local_address *local = &interfaces->addresses[i];
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s (%s)", i ? ", " : "",
                                 local->name, tcp_address_text(&local->subnet.address).text);
    }
    return FAIL(WEIR_EINVAL,
                "\"%.64s\" is neither an interface that is up with an address, nor a subnet that "
                "holds one; give --interface one of %s",
                choice, list);
}

int tcp_interfaces_find(struct interfaces *interfaces, const char *choice)
{
    struct ifaddrs *list;
    size_t total = 1;
    *interfaces = (struct interfaces){0};
    if (choice && !*choice)
        choice = NULL;
    if (getifaddrs(&list))
        return FAIL(errno == EMFILE ? WEIR_ELIMIT : WEIR_ESYSTEM,
                    "cannot list the network interfaces: %s; %s", strerror(errno),
                    errno == EMFILE ? "raise `ulimit -n`" : "allow this process netlink sockets");
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
        total += is_usable(entry);
    struct local_address *best = interfaces->addresses = calloc(total, sizeof *best);
    for (const struct ifaddrs *entry = list; entry && best; entry = entry->ifa_next)
        if (is_usable(entry))
            add(interfaces, entry, choice);
    freeifaddrs(list);
    if (!best)
        return FAIL(WEIR_ENOMEM, "out of memory for the tcp transport");
    qsort(best, interfaces->count, sizeof *best, by_merit);
    if (!best->merits[CHOSEN])
        return none_chosen(interfaces, choice);

    interfaces->confined = choice || !best->merits[EXTERNAL];
    tcp_route_add(&interfaces->offered, &best->subnet.address);
    for (size_t i = 1; i < interfaces->count && !interfaces->confined; i++)
        if (best[i].merits[EXTERNAL] &&
            !tcp_route_add(&interfaces->offered, &best[i].subnet.address))
            log_line(WEIR_LOG_INFO, "no room to offer peers %s of %s; --interface can choose it",
                     tcp_address_text(&best[i].subnet.address).text, best[i].name);
    return WEIR_OK;
}

void tcp_interfaces_free(struct interfaces *interfaces)
{
    free(interfaces->addresses);
}

void tcp_interfaces_describe(const struct interfaces *interfaces, tcp_address_visitor *visit,
                             void *context)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct local_address *local = &interfaces->addresses[i];
        bool offered = false;
        for (unsigned k = 0; k < interfaces->offered.count; k++)
            offered |=
                IN6_ARE_ADDR_EQUAL(&interfaces->offered.addresses[k], &local->subnet.address);
        visit(context, local->name, tcp_address_text(&local->subnet.address).text, offered);
    }
}

enum prospect { NEIGHBOUR, ROUTED, OUR_OWN, PROSPECTS };

static enum prospect prospect_of(const struct interfaces *interfaces,
                                 const struct in6_addr *address)
{
    enum prospect prospect = ROUTED;
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct local_address *local = &interfaces->addresses[i];
        if (IN6_ARE_ADDR_EQUAL(address, &local->subnet.address))
            return OUR_OWN;
        if (local->merits[CHOSEN] && local->merits[NOT_FOR_GUESTS] &&
            subnet_holds(&local->subnet, address))
            prospect = NEIGHBOUR;
    }
    return prospect;
}

void tcp_interfaces_sift(const struct interfaces *interfaces, struct route *route)
{
    const struct route all = *route;
    route->count = 0;
    /* A peer with an address that we lack is on another host, and ours would not lead there. */
    for (enum prospect turn = 0; turn < PROSPECTS && !(turn == OUR_OWN && route->count); turn++)
        for (unsigned i = 0; i < all.count; i++)
            if (prospect_of(interfaces, &all.addresses[i]) == turn)
                route->addresses[route->count++] = all.addresses[i];
}
