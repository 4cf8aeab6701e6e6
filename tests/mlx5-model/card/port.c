/* What the device says of itself, and how addresses lead to hosts.
 *
 * Host N has LID N. Its RoCE table has the usual four GIDs: link-local for versions 1 and 2, then
 * IPv4 for versions 1 and 2. The IPv4 addresses are only labels, from ranges kept for examples.
 * A host that has moved has LID 256 + N, and another IPv4 address. */
#include "card.h"

#include <netinet/ip.h>

enum {
    ROCE_GIDS = 4,
    GID_BYTES = 16,
    LINK_UP = 5,
    LINK_DISABLED = 3,
    WIDTH_4X = 2,
    SPEED_EDR = 32
};

static struct host hosts[MAX_HOST + 1];

struct host *port_host(uint64_t number)
{
    return number >= 1 && number <= MAX_HOST ? &hosts[number] : NULL;
}

static uint64_t guid_of(uint64_t host)
{
    return 0x0200000000000000 | host;
}

static unsigned lid_of(uint64_t host)
{
    return (unsigned)host + (hosts[host].moved ? 256 : 0);
}

static bool is_active(const struct settings *port)
{
    return port->port_active && !hosts[port->host].down;
}

static unsigned gid_count(const struct settings *port)
{
    return port->roce ? ROCE_GIDS : 1;
}

static bool is_ipv4(unsigned index)
{
    return index >= 2;
}

bool port_gid_is_routable(const struct settings *port, unsigned index)
{
    return port->roce && index % 2;
}

static union ibv_gid gid_of(uint64_t host, unsigned index)
{
    if (is_ipv4(index) && port_host(host) && port_host(host)->moved)
        return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 198, 51, 100, (uint8_t)host}};
    if (is_ipv4(index))
        return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 192, 0, 2, (uint8_t)host}};
    return (union ibv_gid){.global = {htobe64(0xfe80ULL << 48), htobe64(guid_of(host))}};
}

/* The host whose GID of the source's family is the path's destination, or 0. */
static unsigned host_of_gid(const struct ib_uverbs_qp_dest *path)
{
    unsigned host = path->dgid[GID_BYTES - 1];
    union ibv_gid gid = gid_of(host, path->sgid_index);
    return port_host(host) && !memcmp(gid.raw, path->dgid, GID_BYTES) ? host : 0;
}

int port_check_path(const struct settings *port, const struct ib_uverbs_qp_dest *path)
{
    if (path->port_num != 1 || (port->roce && !path->is_global))
        return EINVAL;
    if (path->is_global && path->sgid_index >= gid_count(port))
        return path->sgid_index < GID_TABLE_LENGTH ? ENODATA : EINVAL;
    /* On Ethernet the kernel looks for the neighbour at once. */
    return port->roce && !host_of_gid(path) ? ETIMEDOUT : 0;
}

struct host *port_route(const struct settings *port, const struct ib_uverbs_qp_dest *path)
{
    if (path->is_global && path->sgid_index >= gid_count(port))
        return NULL;
    if (port->roce)
        return port_host(host_of_gid(path));
    unsigned host = path->dlid % 256;
    if (!port_host(host) || lid_of(host) != path->dlid)
        return NULL;
    return !path->is_global || host_of_gid(path) == host ? port_host(host) : NULL;
}

bool ports_linked(const struct settings *one, const struct settings *other)
{
    return is_active(one) && is_active(other) && one->roce == other->roce &&
           one->fabric == other->fabric;
}

static uint16_t checksum(const struct iphdr *header)
{
    uint16_t words[sizeof *header / 2];
    uint32_t sum = 0;
    memcpy(words, header, sizeof words);
    for (size_t i = 0; i < sizeof words / 2; i++)
        sum += words[i];
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

void port_routing_header(const struct settings *port, const struct ib_uverbs_qp_dest *path,
                         uint32_t length, struct ibv_grh *header)
{
    enum { TRANSPORT_BYTES = 12 + 8 + 4, UDP_BYTES = 8, NEXT_IS_TRANSPORT = 0x1b };
    bool udp = port_gid_is_routable(port, path->sgid_index);
    uint16_t payload = (uint16_t)(roundup(length, 4) + TRANSPORT_BYTES + (udp ? UDP_BYTES : 0));
    union ibv_gid source = gid_of(port->host, path->sgid_index);
    if (udp && is_ipv4(path->sgid_index)) {
        struct iphdr ip = {.version = 4,
                           .ihl = 5,
                           .tos = path->traffic_class,
                           .tot_len = htobe16(payload + sizeof ip),
                           .frag_off = htobe16(IP_DF),
                           .ttl = path->hop_limit,
                           .protocol = IPPROTO_UDP};
        memcpy(&ip.saddr, source.raw + 12, sizeof ip.saddr);
        memcpy(&ip.daddr, path->dgid + 12, sizeof ip.daddr);
        ip.check = checksum(&ip);
        memset(header, 0, sizeof *header);
        memcpy((char *)(header + 1) - sizeof ip, &ip, sizeof ip);
        return;
    }
    *header = (struct ibv_grh){.version_tclass_flow =
                                   htobe32(6U << 28 | path->traffic_class << 20 | path->flow_label),
                               .paylen = htobe16(payload),
                               .next_hdr = udp ? IPPROTO_UDP : NEXT_IS_TRANSPORT,
                               .hop_limit = path->hop_limit,
                               .sgid = source};
    memcpy(header->dgid.raw, path->dgid, GID_BYTES);
}

int create_address_handle(struct command *command)
{
    const struct ib_uverbs_create_ah *input = command->input;
    struct ib_uverbs_qp_dest path = {.sgid_index = input->attr.grh.sgid_index,
                                     .is_global = input->attr.is_global,
                                     .port_num = input->attr.port_num};
    memcpy(path.dgid, input->attr.grh.dgid, GID_BYTES);
    struct object *domain = object_find(command->context, KIND_PD, input->pd_handle);
    int error = domain ? port_check_path(&command->context->settings, &path) : EINVAL;
    const struct settings *port = &command->context->settings;
    if (!error && port->roce && (hosts[port->host].down || hosts[host_of_gid(&path)].down))
        error = ETIMEDOUT;
    if (error == ETIMEDOUT)
        command->reply->cost_ns = (uint32_t)port->neighbour_us * 1000;
    if (error)
        return error;
    count(command->context->process, COUNT_address_handles, 1);
    struct object *handle = object_new(command->context, KIND_AH, sizeof *handle);
    object_use(handle, domain);
    RESPOND(command, ib_uverbs_create_ah_resp, .ah_handle = handle->handle);
    RESPOND(command, mlx5_ib_create_ah_resp, .response_length = 10,
            .dmac = {2, [5] = path.dgid[GID_BYTES - 1]});
    return 0;
}

/* The figures that no setting changes are a ConnectX-5's. */
static struct ib_uverbs_query_device_resp describe_device(const struct settings *settings)
{
    return (struct ib_uverbs_query_device_resp){
        .fw_ver = 16ULL << 32,
        .node_guid = htobe64(guid_of(settings->host)),
        .sys_image_guid = htobe64(guid_of(settings_card(settings))),
        .max_mr_size = settings->max_region,
        .page_size_cap = ~(PAGE_BYTES - 1ULL),
        .vendor_id = 0x02c9,
        .vendor_part_id = 4119,
        .max_qp = settings->max_queue_pairs,
        .max_qp_wr = settings->max_requests,
        .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID |
                            (settings->xrc ? IBV_DEVICE_XRC : 0),
        .max_sge = 30,
        .max_sge_rd = 30,
        .max_cq = MAX_NUMBERS,
        .max_cqe = settings->max_completions,
        .max_mr = settings->max_regions,
        .max_pd = MAX_NUMBERS,
        .max_qp_rd_atom = MAX_READS,
        .max_res_rd_atom = MAX_READS * settings->max_queue_pairs,
        .max_qp_init_rd_atom = MAX_READS,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_ah = MAX_NUMBERS,
        .max_srq = settings->max_shared_queues,
        .max_srq_wr = settings->max_requests - 1,
        .max_srq_sge = MAX_RECEIVE_BYTES / SEGMENT_BYTES - 1,
        .max_pkeys = settings->pkey_count,
        .local_ca_ack_delay = 16,
        .phys_port_cnt = 1};
}

int query_device(struct command *command)
{
    struct ib_uverbs_query_device_resp device = describe_device(&command->context->settings);
    respond_with(command, &device, sizeof device);
    return 0;
}

int query_device_extended(struct command *command)
{
    struct ib_uverbs_query_device_resp device = describe_device(&command->context->settings);
    RESPOND(command, ib_uverbs_ex_query_device_resp, .base = device,
            .response_length = sizeof(struct ib_uverbs_ex_query_device_resp),
            .device_cap_flags_ex = device.device_cap_flags);
    return 0;
}

int query_port(struct command *command)
{
    const struct ib_uverbs_query_port *input = command->input;
    const struct settings *port = &command->context->settings;
    if (input->port_num != 1)
        return EINVAL;
    RESPOND(command, ib_uverbs_query_port_resp, .max_msg_sz = port->max_message,
            .port_cap_flags = port->roce ? IBV_PORT_IP_BASED_GIDS : 0,
            .gid_tbl_len = GID_TABLE_LENGTH, .pkey_tbl_len = port->pkey_count,
            .lid = port->roce ? 0 : lid_of(port->host), .sm_lid = !port->roce,
            .state = is_active(port) ? IBV_PORT_ACTIVE : IBV_PORT_DOWN, .max_mtu = IBV_MTU_4096,
            .active_mtu = __builtin_ctzll(port->mtu) - 7, .max_vl_num = 1, .active_width = WIDTH_4X,
            .active_speed = SPEED_EDR, .phys_state = is_active(port) ? LINK_UP : LINK_DISABLED,
            .link_layer = port->roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
            .flags = port->roce ? IBV_QPF_GRH_REQUIRED : 0);
    return 0;
}

static void print_groups(FILE *out, const uint8_t *bytes, int length)
{
    for (int i = 0; i < length; i += 2)
        fprintf(out, "%02x%02x%c", bytes[i], bytes[i + 1], i + 2 < length ? ':' : '\n');
}

static bool names_entry(const char *name, const char *table, unsigned length, unsigned *index)
{
    if (strncmp(name, table, strlen(table)) != 0)
        return false;
    *index = (unsigned)strtoul(name + strlen(table), NULL, 10);
    return *index < length;
}

bool port_print_attribute(const struct settings *port, const char *name, FILE *out)
{
    unsigned index;
    if (!strcmp(name, "node_type")) {
        fputs("1: CA\n", out);
    } else if (!strcmp(name, "device/modalias")) {
        fputs("pci:v000015B3d00001017sv000015B3sd00000001bc02sc07i00\n", out);
    } else if (!strcmp(name, "board_id")) {
        fputs("mlx5-model\n", out);
    } else if (!strcmp(name, "node_guid") || !strcmp(name, "sys_image_guid")) {
        uint64_t owner = strcmp(name, "node_guid") ? settings_card(port) : port->host;
        print_groups(out, gid_of(owner, 0).raw + GID_BYTES / 2, GID_BYTES / 2);
    } else if (names_entry(name, "ports/1/pkeys/", port->pkey_count, &index)) {
        fprintf(out, "0x%04x\n", port->pkeys[index]);
    } else if (names_entry(name, "ports/1/gids/", GID_TABLE_LENGTH, &index)) {
        union ibv_gid gid =
            index < gid_count(port) ? gid_of(port->host, index) : (union ibv_gid){0};
        print_groups(out, gid.raw, GID_BYTES);
    } else if (names_entry(name, "ports/1/gid_attrs/types/", GID_TABLE_LENGTH, &index)) {
        fputs(port_gid_is_routable(port, index) ? "RoCE v2\n" : "IB/RoCE v1\n", out);
    } else if (port->roce && names_entry(name, "ports/1/gid_attrs/ndevs/", ROCE_GIDS, &index)) {
        fputs("lo\n", out);
    } else {
        return false;
    }
    return true;
}
