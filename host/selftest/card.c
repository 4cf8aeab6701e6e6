/*
 * What the transports assume of a card when things go wrong. Each check provokes one such case
 * between two new queue pairs, which are joined as a transport joins its own.
 */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/selftest/parts.h"
#include "host/transport/rdma/parts.h"

/* About the least that a card can be asked to wait for an answer. */
#define SHORT_OUTAGE (250 * MILLISECOND)
#define EVENT_WAIT SECOND

enum { DEPTH = 8, NAP_US = 200 };

struct trial {
    struct rdma *rdma;
    struct ibv_cq *sent, *received;
    struct ibv_srq *queue;
    uint32_t queue_number;
    struct ibv_qp *sender, *receiver;
    struct ibv_mr *registration;
    struct {
        uint64_t source;
        volatile uint64_t target;
    } memory;
};

static struct ibv_qp *create_queue_pair(const struct trial *trial, bool sends)
{
    struct rdma *rdma = trial->rdma;
    if (rdma->xrc && !sends)
        return rdma_create_target(rdma);
    struct ibv_qp_init_attr_ex attributes = {
        .qp_type = rdma->xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC,
        .send_cq = trial->sent,
        .recv_cq = rdma->xrc ? NULL : trial->received,
        .srq = rdma->xrc ? NULL : trial->queue,
        .cap = {.max_send_wr = DEPTH, .max_send_sge = 1},
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rdma->protection,
    };
    return ibv_create_qp_ex(rdma->device, &attributes);
}

static bool join(struct rdma *rdma, struct ibv_qp *queue_pair, const struct ibv_qp *other)
{
    return rdma_join_queue_pair(rdma, queue_pair, &rdma->route, &rdma->profile,
                                &(struct wire_offer){.queue_pair = other->qp_num}, 0);
}

static struct ibv_mr *register_memory(struct trial *trial)
{
    return ibv_reg_mr(trial->rdma->protection, &trial->memory, sizeof trial->memory,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
}

static bool begin(struct trial *trial, struct rdma *rdma)
{
    *trial = (struct trial){.rdma = rdma, .memory.source = random_word() | 1};
    trial->registration = register_memory(trial);
    trial->sent = ibv_create_cq(rdma->device, 2 * DEPTH, NULL, NULL, 0);
    trial->received = ibv_create_cq(rdma->device, 2 * DEPTH, NULL, NULL, 0);
    if (trial->registration && trial->sent && trial->received)
        trial->queue =
            rdma_create_receive_queue(rdma, DEPTH, 1, trial->received, &trial->queue_number);
    if (!trial->queue)
        return false;
    trial->sender = create_queue_pair(trial, true);
    trial->receiver = create_queue_pair(trial, false);
    return trial->sender && trial->receiver && join(rdma, trial->receiver, trial->sender) &&
           join(rdma, trial->sender, trial->receiver);
}

static void finish(const struct trial *trial)
{
    if (trial->sender)
        ibv_destroy_qp(trial->sender);
    if (trial->receiver)
        ibv_destroy_qp(trial->receiver);
    if (trial->queue)
        ibv_destroy_srq(trial->queue);
    if (trial->received)
        ibv_destroy_cq(trial->received);
    if (trial->sent)
        ibv_destroy_cq(trial->sent);
    if (trial->registration)
        ibv_dereg_mr(trial->registration);
}

/* A request that is refused here never completes, which its check reports. */
static void post(struct trial *trial, enum ibv_wr_opcode opcode, uint32_t key)
{
    struct ibv_sge piece =
        rdma_piece(&trial->memory.source, sizeof trial->memory.source, trial->registration->lkey);
    struct ibv_send_wr *refused, request = {.sg_list = &piece,
                                            .num_sge = 1,
                                            .opcode = opcode,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.rdma = {(uintptr_t)&trial->memory.target, key},
                                            .qp_type.xrc.remote_srqn = trial->queue_number};
    ibv_post_send(trial->sender, &request, &refused);
}

static void post_send(struct trial *trial)
{
    post(trial, IBV_WR_SEND, 0);
}

static void post_write(struct trial *trial)
{
    post(trial, IBV_WR_RDMA_WRITE, trial->registration->rkey);
}

static void post_receive(struct trial *trial)
{
    struct ibv_sge piece = {(uintptr_t)&trial->memory.target, sizeof trial->memory.target,
                            trial->registration->lkey};
    struct ibv_recv_wr *refused, request = {.sg_list = &piece, .num_sge = 1};
    ibv_post_srq_recv(trial->queue, &request, &refused);
}

/* Whether to look again. The last look comes after the deadline. */
static bool nap(uint64_t deadline)
{
    if (now_ns() > deadline)
        return false;
    sched_yield();
    usleep(NAP_US);
    return true;
}

static bool completes(struct ibv_cq *queue, uint64_t wait, struct ibv_wc *completion)
{
    for (const uint64_t deadline = now_ns() + wait; ibv_poll_cq(queue, 1, completion) < 1;)
        if (!nap(deadline))
            return false;
    return true;
}

static bool ends_with(struct ibv_cq *queue, enum ibv_wc_status status)
{
    struct ibv_wc completion;
    return completes(queue, CHECK_WAIT, &completion) && completion.status == status;
}

/* The events of earlier checks have gone with their queues. */
static bool raises(const struct trial *trial, enum ibv_event_type type)
{
    for (const uint64_t deadline = now_ns() + EVENT_WAIT;;) {
        struct ibv_async_event event;
        if (ibv_get_async_event(trial->rdma->device, &event)) {
            if (!nap(deadline))
                return false;
            continue;
        }
        ibv_ack_async_event(&event);
        if (event.event_type == type)
            return true;
    }
}

/* Each check returns NULL, or what is wrong. */

static const char *check_arrival(struct trial *trial)
{
    struct ibv_wc arrival;
    post_receive(trial);
    post_send(trial);
    if (!completes(trial->received, CHECK_WAIT, &arrival) || arrival.status != IBV_WC_SUCCESS)
        return "a message to this same port does not arrive";
    return arrival.qp_num == trial->receiver->qp_num
               ? NULL
               : "an arrival does not name the queue pair that it came by";
}

/* The wait is several times that of the most retries that a card counts. */
static const char *check_empty_queue(struct trial *trial)
{
    struct ibv_wc completion;
    post_send(trial);
    if (completes(trial->sent, 60 * MILLISECOND, &completion))
        return "the card gives up on a message that finds the receive queue empty";
    post_receive(trial);
    return ends_with(trial->sent, IBV_WC_SUCCESS) && ends_with(trial->received, IBV_WC_SUCCESS)
               ? NULL
               : "a message that found the receive queue empty is lost";
}

static const char *check_refusal(struct trial *trial)
{
    struct ibv_mr *second = register_memory(trial);
    if (!second)
        return "no more memory can be registered";
    const uint32_t dead_key = second->rkey;
    ibv_dereg_mr(second);
    post(trial, IBV_WR_RDMA_WRITE, dead_key);
    post_write(trial);
    if (!ends_with(trial->sent, IBV_WC_REM_ACCESS_ERR))
        return "the card does not refuse a key whose memory has been deregistered";
    return ends_with(trial->sent, IBV_WC_WR_FLUSH_ERR) && !trial->memory.target
               ? NULL
               : "the card executes work behind a request that it has refused";
}

static const char *check_lost_queue(struct trial *trial)
{
    struct ibv_wc completion;
    if (ibv_destroy_srq(trial->queue))
        return "a receive queue cannot be destroyed";
    trial->queue = NULL;
    post_write(trial);
    if (!completes(trial->sent, CHECK_WAIT, &completion) || !rdma_is_refusal(completion.status) ||
        trial->memory.target)
        return "the card does not refuse a request to a receive queue that is gone";
    return NULL;
}

static const char *check_silence(struct trial *trial)
{
    struct ibv_wc completion;
    rdma_halt_queue_pair(trial->receiver);
    const uint64_t began = now_ns();
    post_write(trial);
    if (!completes(trial->sent, CHECK_WAIT, &completion))
        return "the card does not give up on a peer that is silent";
    if (completion.status == IBV_WC_SUCCESS || trial->memory.target)
        return "a queue pair in the error state still writes to memory";
    return completion.status == IBV_WC_RETRY_EXC_ERR && now_ns() - began < SHORT_OUTAGE
               ? "the card gives up on a silent peer sooner than --retry-timeout asks"
               : NULL;
}

static const char *check_flush(struct trial *trial)
{
    struct ibv_wc completion;
    post_send(trial); /* which waits for a buffer */
    rdma_halt_queue_pair(trial->sender);
    return completes(trial->sent, RDMA_TIME_WAIT, &completion)
               ? NULL
               : "a queue pair in the error state is not flushed within 100 ms";
}

static const char *check_last_event(struct trial *trial)
{
    rdma_halt_queue_pair(trial->receiver);
    return raises(trial, IBV_EVENT_QP_LAST_WQE_REACHED)
               ? NULL
               : "the driver does not report LAST_WQE_REACHED, so each ended connection keeps its "
                 "queue pair for 2 s";
}

static const char *check_limit_event(struct trial *trial)
{
    enum { BUFFERS = 4 };
    for (int count = 0; count < BUFFERS; count++)
        post_receive(trial);
    ibv_modify_srq(trial->queue, &(struct ibv_srq_attr){.srq_limit = BUFFERS / 2}, IBV_SRQ_LIMIT);
    for (int count = 0; count < BUFFERS; count++) {
        post_send(trial);
        if (!ends_with(trial->received, IBV_WC_SUCCESS))
            break;
    }
    return raises(trial, IBV_EVENT_SRQ_LIMIT_REACHED)
               ? NULL
               : "the driver does not report SRQ_LIMIT_REACHED, so many senders to one rank wait "
                 "longer";
}

static const struct check {
    const char *name;
    const char *(*run)(struct trial *trial);
    enum verdict otherwise;
    bool needs_xrc;
    bool is_brief; /* the card is to give up after SHORT_OUTAGE */
    int retries;   /* of a check that a busy machine can fail */
} checks[] = {
    {"arrival", check_arrival, .otherwise = VERDICT_FAILED},
    {"empty queue", check_empty_queue, .otherwise = VERDICT_FAILED},
    {"refusal", check_refusal, .otherwise = VERDICT_FAILED},
    {"lost queue", check_lost_queue, .otherwise = VERDICT_FAILED, .needs_xrc = true,
     .is_brief = true},
    {"silence", check_silence, .otherwise = VERDICT_FAILED, .is_brief = true},
    {"flush", check_flush, .otherwise = VERDICT_FAILED, .retries = 4},
    {"flush event", check_last_event, .otherwise = VERDICT_MISSING},
    {"queue event", check_limit_event, .otherwise = VERDICT_MISSING},
};

static void run_check(struct rdma *rdma, const struct check *check, const char *subject,
                      struct findings *findings)
{
    rdma->port.outage = check->is_brief ? SHORT_OUTAGE : CHECK_RETRY_TIMEOUT * SECOND;
    const char *fault = NULL;
    for (int attempt = 0; !attempt || (fault && attempt <= check->retries); attempt++) {
        struct trial trial;
        if (!begin(&trial, rdma)) {
            rdma_port_error(&rdma->port, "join two queue pairs");
            finish(&trial);
            findings_add(findings, subject, check->name, VERDICT_FAILED, weir_last_error());
            return;
        }
        fault = check->run(&trial);
        finish(&trial);
    }
    char text[ERROR_TEXT_SIZE];
    snprintf(text, sizeof text, "%s; update the card's driver and firmware%s", fault ? fault : "",
             check->otherwise == VERDICT_MISSING ? ""
             : rdma->xrc                         ? ", or if verbs passes, use --transport verbs"
                                                 : ", or use --transport tcp");
    findings_add(findings, subject, check->name, fault ? check->otherwise : VERDICT_OK, text);
}

/* The transport only lends its device and domains. It is never polled, so its events are ours. */
void check_card(const struct rdma_config *config, const char *subject, struct findings *findings)
{
    struct rdma_config alone = *config;
    alone.isolate = true;
    struct transport *transport;
    if (rdma_transport_open(
            &(struct transport_config){random_word(), &(struct transport_handlers){0}, NULL},
            &alone, &transport)) {
        findings_add(findings, subject, "errors", VERDICT_FAILED, weir_last_error());
        return;
    }
    struct rdma *rdma = rdma_of(transport);
    for (size_t index = 0; index < COUNT_OF(checks); index++)
        if (rdma->xrc || !checks[index].needs_xrc)
            run_check(rdma, &checks[index], subject, findings);
    transport->ops->close(transport);
}
