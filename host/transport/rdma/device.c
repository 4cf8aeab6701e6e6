#include "host/transport/rdma/device.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/subnet.h"
#include "host/transport/rdma/libmlx5.h"

enum {
    HOP_LIMIT = 64,
    MOST_GIDS = 256,
    BEST_GID_SCORE = 4,
    FULL_MEMBER = 0x8000,
    PARTITION_MASK = FULL_MEMBER - 1,
    LOSSLESS_CLASS = 106, /* DSCP 26 with ECN, which NVIDIA's switches and UCX take for RoCE */
    DEFAULT_OUTAGE_SECONDS = 6,
};

#define OBSTRUCT(port, ...) snprintf((port)->obstacle, sizeof(port)->obstacle, __VA_ARGS__)

static bool is_ipv4(const uint8_t gid[16])
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    return memcmp(gid, prefix, sizeof prefix) == 0;
}

static bool is_link_local(const uint8_t gid[16])
{
    return gid[0] == 0xfe && gid[1] == 0x80;
}

/* RoCE v2 crosses routers, and clusters are most often numbered by IPv4. */
static int gid_score(const struct ibv_gid_entry *entry)
{
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return BEST_GID_SCORE;
    if (entry->gid_type == IBV_GID_TYPE_ROCE_V1)
        return 1;
    if (is_ipv4(entry->gid.raw))
        return BEST_GID_SCORE;
    return is_link_local(entry->gid.raw) ? 2 : 3;
}

static bool is_named(const struct ibv_gid_entry *entry, const char *interface)
{
    if (!interface || !*interface || entry->gid_type == IBV_GID_TYPE_IB)
        return false;
    struct subnet subnet;
    struct in6_addr address;
    char name[IF_NAMESIZE];
    memcpy(&address, entry->gid.raw, sizeof address);
    if (subnet_parse(interface, &subnet))
        return subnet_holds(&subnet, &address);
    return if_indextoname(entry->ndev_ifindex, name) && strcmp(name, interface) == 0;
}

/* The first number in one of the device's files in sysfs. */
static long read_number(const struct ibv_device *device, const char *name, long otherwise)
{
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/%s", device->ibdev_path, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return otherwise;
    const char *digits = fgets(text, sizeof text, file) ? strpbrk(text, "-0123456789") : NULL;
    fclose(file);
    return digits ? strtol(digits, NULL, 10) : otherwise;
}

/* NVIDIA's own driver lets a site set one for the port. */
static uint8_t usual_class(const struct ibv_device *device, const struct rdma_port *port)
{
    char name[sizeof "tc/2147483647/traffic_class"];
    snprintf(name, sizeof name, "tc/%d/traffic_class", port->number);
    const long own = read_number(device, name, -1);
    return own >= 0 && own <= UINT8_MAX ? (uint8_t)own : LOSSLESS_CLASS;
}

static bool choose_gid(struct ibv_context *context, const struct rdma_config *config,
                       struct rdma_port *port)
{
    const int first = config->gid_index < 0 ? 0 : config->gid_index;
    const int last = config->gid_index < 0 ? MOST_GIDS - 1 : config->gid_index;
    const bool names = config->interface && *config->interface && rdma_port_is_ethernet(port);
    const int enough = names ? 2 * BEST_GID_SCORE : BEST_GID_SCORE;
    int best = 0;
    bool routed = false;
    for (int index = first; index <= last && index < port->attributes.gid_tbl_len && best < enough;
         index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(context, port->number, index, &entry, 0))
            continue;
        const bool named = is_named(&entry, config->interface);
        const int score = gid_score(&entry) + (named ? BEST_GID_SCORE : 0);
        if (score <= best)
            continue;
        best = score;
        port->gid = entry.gid;
        port->gid_index = index;
        port->named = named;
        routed = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
    }
    if (config->traffic_class >= 0)
        port->traffic_class = (uint8_t)config->traffic_class;
    else if (routed)
        port->traffic_class = usual_class(context->device, port);
    return best > 0;
}

/*
 * A limited member of a partition can talk only to full ones, such as the subnet manager and
 * storage, so its key is the last resort. RoCE has the one default key.
 */
static bool choose_pkey(struct ibv_context *context, int wanted, struct rdma_port *port)
{
    if (rdma_port_is_ethernet(port)) {
        port->pkey = UINT16_MAX;
        return true;
    }
    for (int index = 0; index < port->attributes.pkey_tbl_len && port->pkey < FULL_MEMBER;
         index++) {
        __be16 entry;
        if (ibv_query_pkey(context, port->number, index, &entry))
            return false;
        const uint16_t pkey = be16toh(entry);
        if (!(pkey & PARTITION_MASK) || (wanted > 0 && (pkey ^ wanted) & PARTITION_MASK) ||
            (port->pkey && pkey < FULL_MEMBER))
            continue;
        port->pkey = pkey;
        port->pkey_index = (uint16_t)index;
    }
    return port->pkey != 0;
}

static void obstruct_for_pkey(struct rdma_port *port, int wanted)
{
    if (wanted > 0)
        OBSTRUCT(port, "it is not in partition %#x: change --pkey", wanted);
    else
        OBSTRUCT(port, "it is in no partition: ask the fabric's manager");
}

static void examine_port(struct ibv_context *context, const struct rdma_config *config,
                         struct rdma_port *port)
{
    if (ibv_query_port(context, port->number, &port->attributes))
        OBSTRUCT(port, "it does not answer queries");
    else if (context->device->transport_type != IBV_TRANSPORT_IB)
        OBSTRUCT(port, "it is neither InfiniBand nor RoCE");
    else if (port->limits.max_srq < 1)
        OBSTRUCT(port, "it has no shared receive queues");
    else if (port->attributes.state != IBV_PORT_ACTIVE)
        OBSTRUCT(port, "it is not active (%s)", ibv_port_state_str(port->attributes.state));
    else if (config->kind == RDMA_MLX5 && !port->mlx5)
        OBSTRUCT(port, "it is not an mlx5 card, so it needs --transport verbs");
    else if (!choose_pkey(context, config->pkey, port))
        obstruct_for_pkey(port, config->pkey);
    else if (choose_gid(context, config, port))
        return;
    else if (config->gid_index < 0)
        OBSTRUCT(port, "it has no GID: give its interface an address");
    else
        OBSTRUCT(port, "it has no GID of index %d", config->gid_index);
}

static void survey_device(struct ibv_device *device, const struct rdma_config *config,
                          void (*visit)(void *context, const struct rdma_port *port), void *context)
{
    struct rdma_port blank = {
        .service_level = (uint8_t)config->service_level,
        .outage =
            (config->retry_timeout > 0 ? config->retry_timeout : DEFAULT_OUTAGE_SECONDS) * SECOND,
        .numa_node = (int)read_number(device, "device/numa_node", -1),
        .mlx5 = mlx5_drives(device),
    };
    snprintf(blank.device, sizeof blank.device, "%s", ibv_get_device_name(device));
    struct ibv_context *opened = ibv_open_device(device);
    if (!opened || ibv_query_device(opened, &blank.limits)) {
        OBSTRUCT(&blank, "it cannot be opened (%m)");
        visit(context, &blank);
    }
    for (int number = 1; opened && number <= blank.limits.phys_port_cnt; number++) {
        struct rdma_port port = blank;
        port.number = number;
        if (config->port > 0 && config->port != number)
            OBSTRUCT(&port, "port %d was asked for", config->port);
        else
            examine_port(opened, config, &port);
        visit(context, &port);
    }
    if (opened)
        ibv_close_device(opened);
}

static bool has_name(const struct rdma_config *config)
{
    return config->device && *config->device;
}

int rdma_survey(const struct rdma_config *config,
                void (*visit)(void *context, const struct rdma_port *port), void *context)
{
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    char others[RDMA_PORT_TEXT_SIZE] = "";
    bool found = false;
    for (int index = 0; devices && index < count; index++) {
        const char *name = ibv_get_device_name(devices[index]);
        size_t used = strlen(others);
        snprintf(others + used, sizeof others - used, "%s%s", used ? ", " : "", name);
        if (has_name(config) && strcmp(config->device, name) != 0)
            continue;
        found = true;
        survey_device(devices[index], config, visit, context);
    }
    if (devices)
        ibv_free_device_list(devices);
    if (found)
        return WEIR_OK;
    if (*others)
        return FAIL(WEIR_ENOTFOUND, "no RDMA device is named %s; this machine has %s",
                    config->device, others);
    return FAIL(WEIR_ENOTFOUND, "this machine has no RDMA device (if it has a card, load its "
                                "driver and ib_uverbs, and install ibverbs-providers)");
}

bool rdma_port_is_limited(const struct rdma_port *port)
{
    return port->pkey < FULL_MEMBER;
}

/* Both attributes are single bits, in the order of the InfiniBand specification. */
unsigned rdma_port_rate(const struct rdma_port *port)
{
    static const unsigned lanes[] = {1, 4, 8, 12, 2};
    static const unsigned rates[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    unsigned width = (unsigned)__builtin_ffs(port->attributes.active_width) - 1;
    unsigned speed = (unsigned)__builtin_ffs(port->attributes.active_speed) - 1;
    return width < COUNT_OF(lanes) && speed < COUNT_OF(rates) ? lanes[width] * rates[speed] : 0;
}

void rdma_port_text(const struct rdma_port *port, char text[RDMA_PORT_TEXT_SIZE])
{
    if (*port->obstacle) {
        snprintf(text, RDMA_PORT_TEXT_SIZE, "%s port %d cannot be used: %s", port->device,
                 port->number, port->obstacle);
        return;
    }
    struct wire_route route = rdma_port_route(port, 0);
    char address[RDMA_ADDRESS_TEXT_SIZE];
    rdma_route_text(&route, address);
    char class[sizeof "limited P_Key 0xffff"];
    if (rdma_port_is_ethernet(port))
        snprintf(class, sizeof class, "traffic class %u", port->traffic_class);
    else
        snprintf(class, sizeof class, "%sP_Key %#x", rdma_port_is_limited(port) ? "limited " : "",
                 port->pkey);
    snprintf(text, RDMA_PORT_TEXT_SIZE,
             "%s port %d: %s, %g Gbit/s, MTU %d, %s (GID index %d), %s, %s%s", port->device,
             port->number, rdma_port_is_ethernet(port) ? "RoCE" : "InfiniBand",
             rdma_port_rate(port) / 1000.0, 128 << (port->attributes.active_mtu & 7), address,
             port->gid_index, class, port->mlx5 ? "verbs and mlx5" : "verbs",
             port->mlx5 && (port->limits.device_cap_flags & IBV_DEVICE_XRC) ? " with XRC" : "");
}

struct listing {
    void (*line)(void *context, const char *text);
    void *context;
    int usable;
};

static void list_port(void *context, const struct rdma_port *port)
{
    struct listing *listing = context;
    char text[RDMA_PORT_TEXT_SIZE];
    rdma_port_text(port, text);
    listing->line(listing->context, text);
    listing->usable += !*port->obstacle;
}

int rdma_describe_devices(void (*line)(void *context, const char *text), void *context)
{
    struct listing listing = {line, context, 0};
    if (rdma_survey(&RDMA_CONFIG_DEFAULT, list_port, &listing))
        line(context, weir_last_error());
    return listing.usable;
}

enum rdma_port_health rdma_port_health(struct ibv_context *context, const struct rdma_port *port)
{
    struct ibv_port_attr now;
    if (ibv_query_port(context, port->number, &now) || now.state != IBV_PORT_ACTIVE)
        return RDMA_PORT_DOWN;
    struct ibv_gid_entry entry;
    if (ibv_query_gid_ex(context, port->number, port->gid_index, &entry, 0))
        return RDMA_PORT_NAMELESS;
    if (rdma_port_is_ethernet(port))
        return memcmp(&entry.gid, &port->gid, sizeof port->gid) ? RDMA_PORT_MOVED : RDMA_PORT_WELL;
    if (now.lid != port->attributes.lid)
        return RDMA_PORT_MOVED;
    __be16 pkey;
    if (!ibv_query_pkey(context, port->number, port->pkey_index, &pkey) &&
        (be16toh(pkey) ^ port->pkey) & PARTITION_MASK)
        return RDMA_PORT_EXPELLED;
    return RDMA_PORT_WELL;
}

int rdma_port_start_datagrams(const struct rdma_port *port, struct ibv_qp *queue_pair, uint32_t key)
{
    static const struct {
        enum ibv_qp_state state;
        int mask;
    } steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN},
    };
    struct ibv_qp_attr attributes = {
        .port_num = port->number, .pkey_index = port->pkey_index, .qkey = key};
    int cause = 0;
    for (size_t step = 0; !cause && step < COUNT_OF(steps); step++) {
        attributes.qp_state = steps[step].state;
        cause = ibv_modify_qp(queue_pair, &attributes, IBV_QP_STATE | steps[step].mask);
    }
    return cause;
}

struct wire_route rdma_port_route(const struct rdma_port *port, uint32_t queue_pair)
{
    struct wire_route route = {.fabric = rdma_port_is_ethernet(port) ? WIRE_ROCE : WIRE_INFINIBAND};
    memcpy(route.queue, &queue_pair, sizeof route.queue);
    memcpy(route.address, port->gid.raw, sizeof route.address);
    if (route.fabric == WIRE_INFINIBAND)
        memcpy(route.address, &port->attributes.lid, sizeof port->attributes.lid);
    return route;
}

bool rdma_route_is_link_local(const struct wire_route *route)
{
    return route->fabric == WIRE_ROCE && is_link_local(route->address);
}

uint32_t rdma_route_queue_pair(const struct wire_route *route)
{
    uint32_t queue_pair = 0;
    memcpy(&queue_pair, route->queue, sizeof route->queue);
    return queue_pair;
}

static uint16_t route_lid(const struct wire_route *route)
{
    return (uint16_t)(route->address[0] | route->address[1] << 8);
}

struct ibv_ah_attr rdma_port_address(const struct rdma_port *port, const struct wire_route *to)
{
    struct ibv_ah_attr address = {
        .port_num = port->number,
        .sl = port->service_level,
        .is_global = rdma_port_is_ethernet(port) || (port->attributes.flags & IBV_QPF_GRH_REQUIRED),
        .grh = {.sgid_index = port->gid_index,
                .hop_limit = HOP_LIMIT,
                .traffic_class = port->traffic_class},
    };
    memcpy(address.grh.dgid.raw, to->address, sizeof to->address);
    if (!rdma_port_is_ethernet(port)) {
        address.dlid = route_lid(to);
        memcpy(address.grh.dgid.raw, port->gid.raw, sizeof address.dlid);
    }
    return address;
}

void rdma_route_text(const struct wire_route *route, char text[RDMA_ADDRESS_TEXT_SIZE])
{
    if (route->fabric == WIRE_INFINIBAND)
        snprintf(text, RDMA_ADDRESS_TEXT_SIZE, "LID %u", route_lid(route));
    else if (is_ipv4(route->address))
        inet_ntop(AF_INET, route->address + 12, text, RDMA_ADDRESS_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, route->address, text, RDMA_ADDRESS_TEXT_SIZE);
}

int rdma_routes_check(const struct rdma_port *port, const char *host, const struct wire_route *own,
                      const struct wire_route *theirs)
{
    char address[RDMA_ADDRESS_TEXT_SIZE], their_address[RDMA_ADDRESS_TEXT_SIZE];
    if (own->fabric == theirs->fabric &&
        (own->fabric != WIRE_ROCE || is_ipv4(own->address) == is_ipv4(theirs->address)))
        return WEIR_OK;
    rdma_route_text(own, address);
    rdma_route_text(theirs, their_address);
    return FAIL(WEIR_EUNREACHABLE, "%s (%s, %s) and the peer at %s %s", host, port->device, address,
                their_address,
                own->fabric == theirs->fabric
                    ? "mix IPv4 and IPv6: give the job --interface with a subnet that both are in"
                    : "are not on the same kind of RDMA fabric: compare `weir info` on both hosts");
}

bool rdma_is_neighbour_silent(int cause)
{
    return cause == ETIMEDOUT || cause == EHOSTUNREACH || cause == ENETDOWN;
}

int rdma_port_error(const struct rdma_port *port, const char *action)
{
    int cause = errno;
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    errno = cause;
    /* The kernel answers EPERM when the limit is zero. */
    if ((cause == ENOMEM || cause == EPERM) && limit.rlim_cur != RLIM_INFINITY)
        return FAIL(WEIR_ELIMIT,
                    "%s: cannot %s: %m; raise `ulimit -l` (memlock), which is %llu KiB",
                    port->device, action, (unsigned long long)limit.rlim_cur >> 10);
    int status = cause == ENOMEM ? WEIR_ELIMIT : WEIR_ESYSTEM;
    return FAIL(status, "%s: cannot %s: %m", port->device, action);
}
