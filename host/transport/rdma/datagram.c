/* The datagram queue pair: set-up, close and wake-up. Only its arrivals raise an interrupt. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "host/transport/rdma/parts.h"

enum { RECEIVES = 255, SENDS = 63, ROUTING_HEADER_SIZE = 40, WORK_SIZE = 128 };

struct incoming {
    char routing_header[ROUTING_HEADER_SIZE];
    struct wire_datagram datagram;
};

struct buffers {
    struct incoming incoming[RECEIVES];
    struct wire_datagram outgoing[SENDS];
};

struct rdma_datagrams {
    struct ibv_comp_channel *channel;
    struct ibv_cq *arrivals, *completions;
    struct ibv_qp *queue_pair;
    struct rdma_block block;
    struct rdma_destination *destinations[SENDS];
    uint64_t posted, completed;
    bool broken;
};

static struct buffers *buffers_of(const struct rdma_datagrams *datagrams)
{
    return (struct buffers *)datagrams->block.memory;
}

static int post_receive(struct rdma_datagrams *datagrams, uint64_t index)
{
    struct ibv_sge piece = rdma_piece(&buffers_of(datagrams)->incoming[index],
                                      sizeof(struct incoming), datagrams->block.registration->lkey);
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = &piece, .num_sge = 1}, *bad;
    return ibv_post_recv(datagrams->queue_pair, &request, &bad);
}

/* Returns an errno. */
static int start(struct rdma *rdma)
{
    int cause = rdma_port_start_datagrams(&rdma->port, rdma->datagrams->queue_pair, WIRE_QUEUE_KEY);
    for (uint64_t index = 0; !cause && index < RECEIVES; index++)
        cause = post_receive(rdma->datagrams, index);
    return cause;
}

static bool create_queues(struct rdma *rdma, struct rdma_datagrams *datagrams)
{
    datagrams->channel = ibv_create_comp_channel(rdma->device);
    if (!datagrams->channel || fcntl(datagrams->channel->fd, F_SETFL, O_NONBLOCK))
        return false;
    datagrams->arrivals = rdma_create_completion_queue(rdma, RECEIVES, datagrams->channel);
    if (!datagrams->arrivals)
        return false;
    datagrams->completions = rdma_create_completion_queue(rdma, SENDS, NULL);
    if (!datagrams->completions)
        return false;
    struct ibv_qp_init_attr attributes = {
        .qp_type = IBV_QPT_UD,
        .send_cq = datagrams->completions,
        .recv_cq = datagrams->arrivals,
        .cap = {.max_send_wr = SENDS,
                .max_recv_wr = RECEIVES,
                .max_send_sge = 1,
                .max_recv_sge = 1},
    };
    datagrams->queue_pair = ibv_create_qp(rdma->protection, &attributes);
    if (!datagrams->queue_pair)
        return false;
    rdma_count_queue(&rdma->pinned, RECEIVES + SENDS, WORK_SIZE);
    errno = start(rdma);
    if (!errno)
        errno = ibv_req_notify_cq(datagrams->arrivals, 0);
    return errno == 0;
}

int rdma_datagrams_open(struct rdma *rdma)
{
    struct rdma_datagrams *datagrams = rdma->datagrams = calloc(1, sizeof *datagrams);
    if (!datagrams)
        return FAIL(WEIR_ENOMEM, "out of memory for an RDMA transport");
    int status = rdma_block_open(rdma, sizeof(struct buffers), 0, &datagrams->block);
    if (status)
        return status;
    if (!create_queues(rdma, datagrams))
        return rdma_port_error(&rdma->port, "set up a datagram queue pair");
    rdma->route = rdma_port_route(&rdma->port, datagrams->queue_pair->qp_num);
    return WEIR_OK;
}

static void complete_oldest(struct rdma_datagrams *datagrams)
{
    rdma_destination_release(datagrams->destinations[datagrams->completed++ % SENDS]);
}

void rdma_datagrams_close(struct rdma *rdma)
{
    struct rdma_datagrams *datagrams = rdma->datagrams;
    if (!datagrams)
        return;
    if (datagrams->queue_pair)
        ibv_destroy_qp(datagrams->queue_pair);
    while (datagrams->completed != datagrams->posted)
        complete_oldest(datagrams);
    if (datagrams->completions)
        ibv_destroy_cq(datagrams->completions);
    if (datagrams->arrivals)
        ibv_destroy_cq(datagrams->arrivals);
    if (datagrams->channel)
        ibv_destroy_comp_channel(datagrams->channel);
    rdma_block_close(&datagrams->block);
    free(datagrams);
}

int rdma_datagrams_fd(const struct rdma *rdma)
{
    return rdma->datagrams->channel->fd;
}

void rdma_datagrams_rearm(struct rdma *rdma)
{
    struct ibv_cq *queue;
    void *context;
    bool fired = false;
    while (ibv_get_cq_event(rdma->datagrams->channel, &queue, &context) == 0) {
        ibv_ack_cq_events(queue, 1);
        fired = true;
    }
    if (fired)
        ibv_req_notify_cq(rdma->datagrams->arrivals, 0);
}

bool rdma_datagrams_sent(struct rdma *rdma)
{
    struct rdma_datagrams *datagrams = rdma->datagrams;
    struct ibv_wc completion;
    while (datagrams->completed != datagrams->posted &&
           ibv_poll_cq(datagrams->completions, 1, &completion) > 0) {
        datagrams->broken |= completion.status != IBV_WC_SUCCESS;
        complete_oldest(datagrams);
    }
    return datagrams->completed == datagrams->posted;
}

void rdma_datagram_send(struct rdma_destination *destination, const struct wire_route *route,
                        const struct wire_datagram *datagram)
{
    struct rdma *rdma = destination->rdma;
    struct rdma_datagrams *datagrams = rdma->datagrams;
    rdma_datagrams_sent(rdma);
    if (datagrams->posted - datagrams->completed == SENDS || !rdma_destination_resolve(destination))
        return;
    size_t index = datagrams->posted % SENDS;
    struct wire_datagram *copy = &buffers_of(datagrams)->outgoing[index];
    *copy = *datagram;
    struct ibv_sge piece = rdma_piece(copy, sizeof *copy, datagrams->block.registration->lkey);
    struct ibv_send_wr *bad;
    struct ibv_send_wr request = {
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .sg_list = &piece,
        .num_sge = 1,
        .wr.ud = {destination->handle, rdma_route_queue_pair(route), WIRE_QUEUE_KEY},
    };
    if (ibv_post_send(datagrams->queue_pair, &request, &bad))
        return;
    destination->holds++;
    datagrams->destinations[index] = destination;
    datagrams->posted++;
}

/* One oversized datagram can put the queue pair in error. A reset keeps its number. */
static void restart(struct rdma *rdma)
{
    struct rdma_datagrams *datagrams = rdma->datagrams;
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
    if (ibv_modify_qp(datagrams->queue_pair, &reset, IBV_QP_STATE))
        return;
    struct ibv_wc stale;
    while (ibv_poll_cq(datagrams->arrivals, 1, &stale) > 0 ||
           ibv_poll_cq(datagrams->completions, 1, &stale) > 0)
        continue;
    while (datagrams->completed != datagrams->posted)
        complete_oldest(datagrams);
    datagrams->broken = start(rdma) != 0;
}

bool rdma_datagram_receive(struct rdma *rdma, struct wire_datagram *datagram, size_t *length)
{
    struct rdma_datagrams *datagrams = rdma->datagrams;
    struct ibv_wc arrival;
    const bool arrived = ibv_poll_cq(datagrams->arrivals, 1, &arrival) > 0;
    if (arrived && arrival.status == IBV_WC_SUCCESS) {
        *datagram = buffers_of(datagrams)->incoming[arrival.wr_id].datagram;
        *length = larger(arrival.byte_len, ROUTING_HEADER_SIZE) - ROUTING_HEADER_SIZE;
        datagrams->broken |= post_receive(datagrams, arrival.wr_id) != 0;
        return true;
    }
    datagrams->broken |= arrived;
    rdma_datagrams_sent(rdma);
    if (datagrams->broken)
        restart(rdma);
    return false;
}
