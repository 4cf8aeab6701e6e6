/* Opening and closing an RDMA transport. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "host/transport/rdma/choice.h"
#include "host/transport/rdma/parts.h"

/* How long disconnect_all() waits for peers to say that they have stopped. */
#define PEER_WAIT (50 * MILLISECOND)

enum {
    MOST_READS = 16,
    LONGEST_TRANSFER = 1 << 30,
    RECEIVE_WORK_SIZE = 64, /* libmlx5 allocates two entries of 32 bytes for each */
};

static bool is_leaving(struct rdma *rdma)
{
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        if (peer->stage != RDMA_ENDED)
            return true;
    return !rdma->transport.failure && !rdma_datagrams_sent(rdma);
}

static bool owes_messages(struct rdma *rdma)
{
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        if (rdma_is_owed_messages(peer))
            return true;
    return false;
}

/* A request to a queue that is gone breaks the sender's link to this whole node. */
static bool is_in_use(struct rdma *rdma)
{
    return rdma->profile.domain && !LIST_EMPTY(&rdma->peers);
}

/* The wait starts again while the card works through its queues. */
static void poll_while(struct rdma *rdma, bool (*condition)(struct rdma *rdma), uint64_t wait)
{
    uint32_t least_work = rdma->work;
    for (uint64_t now = now_ns(), deadline = now + wait; now < deadline && condition(rdma);
         now = now_ns()) {
        rdma_tick(&rdma->transport, now);
        if (!rdma->path->poll(&rdma->transport))
            sched_yield();
        if (rdma->work < least_work) {
            least_work = rdma->work;
            deadline = now_ns() + wait;
        }
    }
}

/* Nothing reaches this end's memory afterwards: under XRC, that takes its receive queue away. */
static void disconnect_all(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    /* A forked child shares the device's descriptor: it would end its parent's connections. */
    if (rdma->closing || rdma->process != getpid())
        return;
    rdma->closing = true;
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        rdma_peer_release(peer);
    do
        poll_while(rdma, is_leaving, RDMA_HANDOVER_WAIT);
    while (owes_messages(rdma));
    poll_while(rdma, is_in_use, PEER_WAIT);

    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        rdma_peer_abandon(peer, "it has closed its endpoint");
    rdma_deliver_aside(rdma);
    while (!LIST_EMPTY(&rdma->links))
        rdma_link_time_out(LIST_FIRST(&rdma->links));
    while (!LIST_EMPTY(&rdma->peers)) {
        rdma_fail_backlog(LIST_FIRST(&rdma->peers));
        rdma_peer_destroy(LIST_FIRST(&rdma->peers));
    }
    rdma_links_reap(rdma, UINT64_MAX, INT32_MAX);
    rdma_responders_reap(rdma, UINT64_MAX, INT32_MAX);
    ASSERT(!rdma->work && !rdma->borrowed);
    ASSERT(rdma->free_count == RDMA_SEND_BUFFERS);
    ibv_destroy_srq(rdma->receive_queue);
    rdma->receive_queue = NULL;
}

static void destroy(struct rdma *rdma)
{
    rdma_slots_close(rdma);
    rdma_datagrams_close(rdma);
    rdma_destinations_close(rdma);
    rdma_mailbox_pages_close(rdma);
    if (rdma->receive_queue)
        ibv_destroy_srq(rdma->receive_queue);
    if (rdma->arrivals)
        ibv_destroy_cq(rdma->arrivals);
    if (rdma->completions)
        ibv_destroy_cq(rdma->completions);
    for (size_t slab = 0; slab < COUNT_OF(rdma->slabs); slab++)
        rdma_block_close(&rdma->slabs[slab]);
    rdma_block_close(&rdma->send_buffers);
    rdma_domain_close(rdma);
    if (rdma->protection)
        ibv_dealloc_pd(rdma->protection);
    ibv_close_device(rdma->device);
    if (rdma->alarm_fd >= 0)
        close(rdma->alarm_fd);
    if (rdma->liveness_fd >= 0)
        close(rdma->liveness_fd);
    if (rdma->transport.wake_fd >= 0)
        close(rdma->transport.wake_fd);
    rdma_uncount(rdma->pinned);
    rdma_map_close(&rdma->peers_by_identity);
    rdma_map_close(&rdma->links_by_number);
    rdma_map_close(&rdma->responders_by_number);
    rdma_map_close(&rdma->destinations);
    free(rdma);
}

static void close_transport(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    disconnect_all(transport);
    if (rdma->process != getpid())
        return;
    struct rdma_observer *observer = atomic_exchange(&rdma->observer, NULL);
    if (observer)
        observer->closing(observer);
    destroy(rdma);
}

static bool create_queues(struct rdma *rdma)
{
    const struct ibv_device_attr *limits = &rdma->port.limits;
    rdma->protection = ibv_alloc_pd(rdma->device);
    if (!rdma->protection)
        return false;
    if (rdma->path->save && (limits->device_cap_flags & IBV_DEVICE_XRC))
        rdma_domain_open(rdma);
    rdma->profile.xrc = rdma->xrc = rdma->domain != NULL;
    rdma->profile.mtu = rdma->port.attributes.active_mtu;
    rdma->profile.reads = smaller(limits->max_qp_rd_atom, MOST_READS);
    rdma->profile.max_transfer = smaller(rdma->port.attributes.max_msg_sz, LONGEST_TRANSFER);
    rdma->most_buffers = rdma_most_buffers(rdma);

    rdma->completions = rdma_create_completion_queue(rdma, RDMA_MOST_WORK, NULL);
    if (rdma->completions)
        rdma->arrivals = rdma_create_completion_queue(rdma, rdma->most_buffers, NULL);
    if (rdma->arrivals)
        rdma->receive_queue = rdma_create_receive_queue(rdma, rdma->most_buffers, 1, rdma->arrivals,
                                                        &rdma->profile.queue);
    if (rdma->receive_queue)
        rdma_count_queue(&rdma->pinned, rdma->most_buffers, RECEIVE_WORK_SIZE);
    return rdma->receive_queue != NULL;
}

static int create_buffers(struct rdma *rdma)
{
    for (uint8_t buffer = RDMA_SEND_BUFFERS; buffer; buffer--)
        rdma_free_send_buffer(rdma, buffer);
    int status = rdma_block_open(rdma, (size_t)RDMA_SEND_BUFFERS * RDMA_BUFFER_SIZE,
                                 IBV_ACCESS_RELAXED_ORDERING, &rdma->send_buffers);
    if (!status)
        status = rdma_buffers_reserve(rdma, RDMA_LEAST_BUFFERS);
    if (!status)
        rdma_buffers_watch(rdma);
    return status;
}

static int create_wake_fd(struct rdma *rdma)
{
    struct epoll_event readable = {.events = EPOLLIN};
    int fd = rdma->transport.wake_fd = epoll_create1(EPOLL_CLOEXEC);
    rdma->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (fd < 0 || rdma->alarm_fd < 0 || epoll_ctl(fd, EPOLL_CTL_ADD, rdma->alarm_fd, &readable) ||
        epoll_ctl(fd, EPOLL_CTL_ADD, rdma_datagrams_fd(rdma), &readable) ||
        fcntl(rdma->device->async_fd, F_SETFL, O_NONBLOCK) ||
        epoll_ctl(fd, EPOLL_CTL_ADD, rdma->device->async_fd, &readable))
        return FAIL(WEIR_ESYSTEM, "cannot create a descriptor to wait on: %m; see `ulimit -n`");
    return WEIR_OK;
}

static int set_up(struct rdma *rdma, const struct rdma_config *config)
{
    rdma->isolate = config->isolate;
    if (!create_queues(rdma))
        return rdma_port_error(&rdma->port, "create its queues");
    int status = rdma->path->attach(rdma);
    if (!status)
        status = create_buffers(rdma);
    if (!status)
        status = rdma_datagrams_open(rdma);
    if (!status)
        status = rdma_liveness_open(rdma);
    if (!status)
        status = rdma_slots_open(rdma, config->slots);
    if (!status)
        status = create_wake_fd(rdma);
    memcpy(rdma->transport.contact.route, &rdma->route, sizeof rdma->route);
    return status;
}

static const struct transport_ops shared_ops = {
    .expect = rdma_expect,
    .connect = rdma_peer_connect,
    .disconnect = rdma_peer_disconnect,
    .handed_over = rdma_handed_over,
    .disconnect_all = disconnect_all,
    .register_memory = rdma_register,
    .deregister_memory = rdma_deregister,
    .open_slot = rdma_slot_open,
    .close_slot = rdma_slot_close,
    .tick = rdma_tick,
    .rearm = rdma_rearm,
    .close = close_transport,
};

static void initialise(struct rdma *rdma, const struct rdma_path *path,
                       const struct transport_config *config)
{
    rdma->path = path;
    rdma->ops = shared_ops;
    rdma->ops.send = path->send;
    rdma->ops.submit = path->submit;
    rdma->ops.poll = path->poll;
    rdma->transport = (struct transport){.ops = &rdma->ops,
                                         .name = path->name,
                                         .contact.identity = config->identity,
                                         .wake_fd = -1,
                                         .pins = true};
    rdma->handlers = *config->handlers;
    rdma->context = config->context;
    rdma->alarm_fd = rdma->liveness_fd = rdma->domain_fd = -1;
    rdma->process = getpid();
    STAILQ_INIT(&rdma->aside);
    TAILQ_INIT(&rdma->mailbox_pages);
    rdma_map_open(&rdma->peers_by_identity);
    rdma_map_open(&rdma->links_by_number);
    rdma_map_open(&rdma->responders_by_number);
    rdma_map_open(&rdma->destinations);
    gethostname(rdma->host, sizeof rdma->host - 1);
}

int rdma_transport_open(const struct transport_config *config, const struct rdma_config *rdma,
                        struct transport **transport)
{
    if (!rdma->isolate) /* a server does not fork */
        rdma_prepare_for_fork();
    struct rdma_port port;
    struct ibv_context *device;
    int status = rdma_port_open(rdma, &port, &device);
    if (status)
        return status;
    const struct rdma_path *path =
        port.mlx5 && rdma->kind != RDMA_VERBS ? &rdma_mlx5_path : &rdma_verbs_path;
    struct rdma *opened = calloc(1, path->size);
    if (!opened) {
        ibv_close_device(device);
        return FAIL(WEIR_ENOMEM, "out of memory for an RDMA transport");
    }
    opened->port = port;
    opened->device = device;
    initialise(opened, path, config);
    status = set_up(opened, rdma);
    if (status)
        destroy(opened);
    else
        *transport = &opened->transport;
    return status;
}
