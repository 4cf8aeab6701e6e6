/* Which of a host's ports a process takes. */
#include "host/transport/rdma/choice.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "host/base/base.h"
#include "host/base/error.h"

/* A datagram takes microseconds. To give up early only loses the nearer card. */
#define MEETING_WAIT (20 * MILLISECOND)

enum { MOST_PORTS = 32, MEETING_KEY = WIRE_QUEUE_KEY + 1 };

struct candidates {
    struct rdma_port ports[MOST_PORTS];
    size_t count;
    char rejected[ERROR_TEXT_SIZE];
};

static void consider(void *context, const struct rdma_port *port)
{
    struct candidates *candidates = context;
    if (*port->obstacle) {
        char text[RDMA_PORT_TEXT_SIZE];
        rdma_port_text(port, text);
        size_t used = strlen(candidates->rejected);
        snprintf(candidates->rejected + used, sizeof candidates->rejected - used, "%s%s",
                 used ? "; " : "", text);
    } else if (candidates->count < MOST_PORTS) {
        candidates->ports[candidates->count++] = *port;
    }
}

/*
 * The fastest wins; then InfiniBand, since a cluster that has both keeps Ethernet for storage. An
 * interface that the user names rules out only the other Ethernet ports.
 */
static unsigned score(const struct rdma_port *port, bool any_is_named)
{
    const bool ethernet = rdma_port_is_ethernet(port);
    return ethernet && any_is_named && !port->named ? 0 : 2 * rdma_port_rate(port) + 1 + !ethernet;
}

/* Nothing but the user's subnet says that two Ethernet ports lead to the same hosts. */
static bool may_stand_in(const struct rdma_port *port, const struct rdma_port *best,
                         bool any_is_named)
{
    if (score(port, any_is_named) != score(best, any_is_named) || port->mlx5 != best->mlx5)
        return false;
    return rdma_port_is_ethernet(port) ? port->named : port->pkey == best->pkey;
}

struct rdma_choice rdma_choose_port(const struct rdma_port *ports, size_t count, int numa_node,
                                    unsigned core)
{
    bool any_is_named = false;
    for (size_t index = 0; index < count; index++)
        any_is_named |= ports[index].named;
    const struct rdma_port *best = ports, *near[MOST_PORTS];
    for (size_t index = 1; index < count; index++)
        if (score(&ports[index], any_is_named) > score(best, any_is_named))
            best = &ports[index];
    size_t near_count = 0;
    for (size_t index = 0; numa_node >= 0 && index < count && near_count < MOST_PORTS; index++)
        if (ports[index].numa_node == numa_node && may_stand_in(&ports[index], best, any_is_named))
            near[near_count++] = &ports[index];
    return (struct rdma_choice){best, near_count ? near[core % near_count] : best};
}

struct end {
    struct ibv_pd *protection;
    struct ibv_cq *completions;
    struct ibv_qp *queue_pair;
};

static bool open_end(struct ibv_context *device, const struct rdma_port *port, struct end *end)
{
    end->protection = ibv_alloc_pd(device);
    end->completions = ibv_create_cq(device, 2, NULL, NULL, 0);
    if (!end->protection || !end->completions)
        return false;
    struct ibv_qp_init_attr shape = {.qp_type = IBV_QPT_UD,
                                     .send_cq = end->completions,
                                     .recv_cq = end->completions,
                                     .cap = {1, 1, 1, 1}};
    end->queue_pair = ibv_create_qp(end->protection, &shape);
    return end->queue_pair && !rdma_port_start_datagrams(port, end->queue_pair, MEETING_KEY);
}

static void close_end(const struct end *end)
{
    if (end->queue_pair)
        ibv_destroy_qp(end->queue_pair);
    if (end->completions)
        ibv_destroy_cq(end->completions);
    if (end->protection)
        ibv_dealloc_pd(end->protection);
}

static bool arrives(const struct end *from, struct ibv_ah *handle, const struct end *to,
                    const struct ibv_mr *header, uint64_t wait)
{
    struct ibv_sge piece = {(uintptr_t)header->addr, (uint32_t)header->length, header->lkey};
    struct ibv_recv_wr *bad_receive, receive = {.sg_list = &piece, .num_sge = 1};
    struct ibv_send_wr *bad_send,
        send = {.opcode = IBV_WR_SEND, .wr.ud = {handle, to->queue_pair->qp_num, MEETING_KEY}};
    if (ibv_post_recv(to->queue_pair, &receive, &bad_receive) ||
        ibv_post_send(from->queue_pair, &send, &bad_send))
        return false;
    struct ibv_wc arrival;
    for (const uint64_t deadline = now_ns() + wait; now_ns() < deadline; sched_yield())
        if (ibv_poll_cq(to->completions, 1, &arrival) > 0)
            return arrival.status == IBV_WC_SUCCESS;
    return false;
}

bool rdma_ports_meet(struct ibv_context *device, const struct rdma_port *port,
                     struct ibv_context *other_device, const struct rdma_port *other, uint64_t wait)
{
    struct end from = {0}, to = {0};
    struct ibv_grh landing;
    struct ibv_mr *header = NULL;
    struct ibv_ah *handle = NULL;
    if (open_end(device, port, &from) && open_end(other_device, other, &to)) {
        const struct wire_route route = rdma_port_route(other, 0);
        struct ibv_ah_attr address = rdma_port_address(port, &route);
        header = ibv_reg_mr(to.protection, &landing, sizeof landing, IBV_ACCESS_LOCAL_WRITE);
        handle = ibv_create_ah(from.protection, &address);
    }
    const bool met = header && handle && arrives(&from, handle, &to, header, wait);
    if (handle)
        ibv_destroy_ah(handle);
    if (header)
        ibv_dereg_mr(header);
    close_end(&from);
    close_end(&to);
    return met;
}

static int open_device(const struct rdma_port *port, struct ibv_context **context)
{
    *context = NULL;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    errno = ENODEV;
    for (struct ibv_device **device = devices; device && *device && !*context; device++)
        if (strcmp(ibv_get_device_name(*device), port->device) == 0)
            *context = ibv_open_device(*device);
    const int status = *context ? WEIR_OK : rdma_port_error(port, "open the device");
    if (devices)
        ibv_free_device_list(devices);
    return status;
}

/* Two InfiniBand fabrics that are not joined may look alike in every attribute. */
static void move_nearer(const struct rdma_port *near, struct rdma_port *port,
                        struct ibv_context **context)
{
    struct ibv_context *device;
    if (open_device(near, &device))
        return;
    if (!rdma_port_is_ethernet(near) &&
        !rdma_ports_meet(device, near, *context, port, MEETING_WAIT)) {
        ibv_close_device(device);
        return;
    }
    ibv_close_device(*context);
    *context = device;
    *port = *near;
}

int rdma_port_open(const struct rdma_config *config, struct rdma_port *port,
                   struct ibv_context **context)
{
    struct candidates candidates = {.count = 0};
    int status = rdma_survey(config, consider, &candidates);
    if (status)
        return status;
    if (!candidates.count)
        return FAIL(WEIR_ENOTFOUND, "no RDMA port fits: %s", candidates.rejected);
    unsigned core = 0, node = 0;
    const bool roams = candidates.count > 1 && !config->isolate && getcpu(&core, &node) == 0;
    const struct rdma_choice choice =
        rdma_choose_port(candidates.ports, candidates.count, roams ? (int)node : -1, core);
    *port = *choice.best;
    status = open_device(port, context);
    if (!status && choice.near != choice.best)
        move_nearer(choice.near, port, context);
    return status;
}
