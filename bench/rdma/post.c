/*
 * Posts small writes and polls their completions, one at a time: through Weir's mlx5 transport, and
 * through libibverbs on a queue pair of the same kind. `instructions` counts the two functions
 * named measure_*, so each poll is made only once its completion is there.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/transport/rdma/parts.h"

#define MEASURED __attribute__((noinline))

enum { WRITES = 1000, SETTLE_US = 300 };

static volatile uint64_t target;
static uint64_t source;
static int completed;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "cannot %s (%s)\n", what, weir_last_error());
    exit(1);
}

static void on_done(struct transport_operation *operation, int status)
{
    (void)operation;
    completed += status == WEIR_OK;
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    (void)context;
    (void)connection;
    (void)status;
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

/* The completion follows the data closely. If it is late, a second poll is counted. */
static void await_write(void)
{
    while (target != source)
        sched_yield();
    usleep(SETTLE_US);
}

MEASURED void measure_weir_post(struct connection *connection,
                                struct transport_operation *operation)
{
    connection->transport->ops->submit(connection, operation);
}

MEASURED int measure_weir_poll(struct transport *transport)
{
    return transport->ops->poll(transport);
}

MEASURED int measure_verbs_post(struct ibv_qp *queue_pair, struct ibv_send_wr *request,
                                struct ibv_send_wr **bad)
{
    return ibv_post_send(queue_pair, request, bad);
}

MEASURED int measure_verbs_poll(struct ibv_cq *completions, struct ibv_wc *completion)
{
    return ibv_poll_cq(completions, 1, completion);
}

static void write_by_weir(struct transport *transport, const struct transport_region *region)
{
    struct connection *connection;
    require(!transport->ops->connect(transport, &transport->contact, &connection), "connect");
    while (!rdma_peer_of(connection)->ready) {
        transport->ops->poll(transport);
        transport->ops->tick(transport, now_ns());
        sched_yield();
    }
    struct transport_operation operation = {.done = on_done,
                                            .kind = TRANSPORT_WRITE,
                                            .local = &source,
                                            .length = sizeof source,
                                            .remote = (uintptr_t)&target,
                                            .key = region->key};
    for (int count = 1; count <= WRITES; count++) {
        source++;
        measure_weir_post(connection, &operation);
        do {
            await_write();
            measure_weir_poll(transport);
        } while (completed < count);
    }
}

static struct ibv_qp *loop_back(struct rdma *rdma)
{
    struct ibv_cq *completions = ibv_create_cq(rdma->device, 255, NULL, NULL, 0);
    struct ibv_qp_init_attr_ex shape = {
        .qp_type = rdma->xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC,
        .send_cq = completions,
        .recv_cq = rdma->xrc ? NULL : completions,
        .cap = {.max_send_wr = RDMA_LINK_DEPTH, .max_send_sge = 1, .max_inline_data = 32},
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rdma->protection,
    };
    struct ibv_qp *sender = ibv_create_qp_ex(rdma->device, &shape);
    struct ibv_qp *receiver = rdma->xrc ? rdma_create_target(rdma) : sender;
    require(sender && receiver && rdma_join_locally(rdma, sender, receiver) &&
                (receiver == sender || rdma_join_locally(rdma, receiver, sender)),
            "connect a queue pair");
    return sender;
}

static void write_by_verbs(struct rdma *rdma, const struct transport_region *region)
{
    struct ibv_qp *queue_pair = loop_back(rdma);
    struct ibv_sge piece = rdma_piece(&source, sizeof source, 0);
    struct ibv_send_wr *bad, request = {.opcode = IBV_WR_RDMA_WRITE,
                                        .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
                                        .sg_list = &piece,
                                        .num_sge = 1,
                                        .wr.rdma = {(uintptr_t)&target, region->key},
                                        .qp_type.xrc.remote_srqn = rdma->profile.queue};
    for (int count = 0; count < WRITES; count++) {
        source++;
        require(!measure_verbs_post(queue_pair, &request, &bad), "post a write");
        struct ibv_wc completion;
        do
            await_write();
        while (measure_verbs_poll(queue_pair->send_cq, &completion) < 1);
        require(completion.status == IBV_WC_SUCCESS, "complete a write");
    }
}

int main(void)
{
    struct transport_handlers handlers = {.ended = on_ended};
    struct rdma_config config = RDMA_CONFIG_DEFAULT;
    config.kind = RDMA_MLX5;
    struct transport *transport = NULL;
    struct transport_region *region = NULL;
    require(
        !rdma_transport_open(&(struct transport_config){1, &handlers, NULL}, &config, &transport),
        "open the mlx5 transport");
    require(!transport->ops->register_memory(transport, (void *)&target, sizeof target,
                                             TRANSPORT_REMOTE_WRITE, &region),
            "register memory");
    write_by_weir(transport, region);
    write_by_verbs(rdma_of(transport), region);
    printf("%d\n", WRITES);
    transport->ops->close(transport);
    return 0;
}
