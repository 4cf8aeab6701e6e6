/* Creating and joining the verbs objects. */
#include <errno.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/transport/rdma/parts.h"

enum {
    /* A silent peer fails after 7 waits of 4.096 us << 16: two seconds, which a card may double. */
    ACK_TIMEOUT = 16,
    RETRIES = 6, /* 7 means "for ever" for an empty queue, and to soft-RoCE for silence too */
    EMPTY_QUEUE_WAIT = 26, /* 82 ms; only a peer that ignores its credits meets an empty queue */
    COMPLETION_SIZE = 64,
    DOMAIN_PATH_SIZE = 40,
};

struct ibv_cq *rdma_create_completion_queue(struct rdma *rdma, unsigned entries,
                                            struct ibv_comp_channel *channel)
{
    struct ibv_cq *queue = ibv_create_cq(rdma->device, (int)entries, NULL, channel, 0);
    if (queue)
        rdma_count_queue(&rdma->pinned, entries + 1, COMPLETION_SIZE);
    return queue;
}

struct ibv_srq *rdma_create_receive_queue(struct rdma *rdma, unsigned entries, unsigned pieces,
                                          struct ibv_cq *arrivals, uint32_t *number)
{
    struct ibv_srq_attr size = {.max_wr = entries, .max_sge = pieces};
    if (!rdma->xrc)
        return ibv_create_srq(rdma->protection, &(struct ibv_srq_init_attr){.attr = size});
    struct ibv_srq_init_attr_ex attributes = {
        .attr = size,
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                     IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC,
        .pd = rdma->protection,
        .xrcd = rdma->domain,
        .cq = arrivals,
    };
    struct ibv_srq *queue = ibv_create_srq_ex(rdma->device, &attributes);
    int cause = queue ? ibv_get_srq_num(queue, number) : 0;
    if (!cause)
        return queue;
    ibv_destroy_srq(queue);
    errno = cause;
    return NULL;
}

struct ibv_qp *rdma_create_target(struct rdma *rdma)
{
    struct ibv_qp_init_attr_ex attributes = {
        .qp_type = IBV_QPT_XRC_RECV,
        .comp_mask = IBV_QP_INIT_ATTR_XRCD,
        .xrcd = rdma->domain,
    };
    return ibv_create_qp_ex(rdma->device, &attributes);
}

struct ibv_qp *rdma_hold_target(struct rdma *rdma, uint32_t number, uint32_t sender)
{
    struct ibv_qp_open_attr wanted = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = number,
        .xrcd = rdma->domain,
        .qp_type = IBV_QPT_XRC_RECV,
    };
    struct ibv_qp *target = ibv_open_qp(rdma->device, &wanted);
    /* Its last holder may have gone, and its number to another. */
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr unused;
    if (target && ibv_query_qp(target, &attributes, IBV_QP_DEST_QPN, &unused) == 0 &&
        attributes.dest_qp_num != sender) {
        rdma_release_target(target);
        return NULL;
    }
    return target;
}

/*
 * ibv_destroy_qp() crashes on what ibv_open_qp() returns: libmlx5 frees a doorbell record that it
 * never had (mlx5_destroy_qp, rdma-core 44 and later). So this sends the kernel the command that
 * the library would, at the price of the library's struct. If it fails, closing the device lets go.
 */
void rdma_release_target(struct ibv_qp *target)
{
    struct ib_uverbs_destroy_qp_resp response;
    struct {
        struct ib_uverbs_cmd_hdr header;
        struct ib_uverbs_destroy_qp body;
    } command = {
        {IB_USER_VERBS_CMD_DESTROY_QP, sizeof command / 4, sizeof response / 4},
        {.response = (uintptr_t)&response, .qp_handle = target->handle},
    };
    if (write(target->context->cmd_fd, &command, sizeof command) < 0)
        log_line(WEIR_LOG_INFO, "cannot release XRC queue pair %u: %m", target->qp_num);
}

static bool advance(struct ibv_qp *queue_pair, struct ibv_qp_attr *attributes,
                    enum ibv_qp_state state, int mask)
{
    attributes->qp_state = state;
    errno = ibv_modify_qp(queue_pair, attributes, IBV_QP_STATE | mask);
    return errno == 0;
}

bool rdma_join_with_access(struct rdma *rdma, struct ibv_qp *queue_pair,
                           const struct wire_route *route, const struct wire_profile *profile,
                           const struct wire_offer *theirs, uint32_t sequence, unsigned access)
{
    const struct ibv_device_attr *limits = &rdma->port.limits;
    struct ibv_qp_attr attributes = {
        .port_num = rdma->port.number,
        .qp_access_flags = access,
        .ah_attr = rdma_port_address(&rdma->port, route),
        .path_mtu = (enum ibv_mtu)smaller(rdma->profile.mtu, profile->mtu),
        .dest_qp_num = theirs->queue_pair,
        .rq_psn = theirs->sequence,
        .max_dest_rd_atomic = rdma->profile.reads,
        .min_rnr_timer = EMPTY_QUEUE_WAIT,
        .sq_psn = sequence,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
        .max_rd_atomic = smaller(limits->max_qp_init_rd_atom, profile->reads),
    };
    int to_receive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    int to_send = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
    if (queue_pair->qp_type != IBV_QPT_XRC_SEND)
        to_receive |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    if (queue_pair->qp_type != IBV_QPT_XRC_RECV)
        to_send |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    return advance(queue_pair, &attributes, IBV_QPS_INIT,
                   IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
           advance(queue_pair, &attributes, IBV_QPS_RTR, to_receive) &&
           advance(queue_pair, &attributes, IBV_QPS_RTS, to_send);
}

bool rdma_join_queue_pair(struct rdma *rdma, struct ibv_qp *queue_pair,
                          const struct wire_route *route, const struct wire_profile *profile,
                          const struct wire_offer *theirs, uint32_t sequence)
{
    unsigned access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    if (rdma->port.limits.atomic_cap != IBV_ATOMIC_NONE)
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    return rdma_join_with_access(rdma, queue_pair, route, profile, theirs, sequence, access);
}

bool rdma_join_locally(struct rdma *rdma, struct ibv_qp *queue_pair, const struct ibv_qp *other)
{
    struct wire_offer theirs = {.queue_pair = other->qp_num};
    return rdma_join_queue_pair(rdma, queue_pair, &rdma->route, &rdma->profile, &theirs, 0);
}

void rdma_halt_queue_pair(struct ibv_qp *queue_pair)
{
    advance(queue_pair, &(struct ibv_qp_attr){0}, IBV_QPS_ERR, 0);
}

/*
 * Processes share an XRC domain by opening the same file, and whoever can open it can reach their
 * queues. So it is an empty file that only its user may open, which the last to leave removes.
 */
static void domain_path(char path[DOMAIN_PATH_SIZE])
{
    snprintf(path, DOMAIN_PATH_SIZE, "/dev/shm/weir-xrc-%u", geteuid());
}

static void open_domain_file(struct rdma *rdma)
{
    char path[DOMAIN_PATH_SIZE];
    domain_path(path);
    int fd = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    struct stat file;
    if (fstat(fd, &file) || file.st_uid != geteuid() || (file.st_mode & 077) ||
        flock(fd, LOCK_SH | LOCK_NB)) {
        close(fd);
        return;
    }
    rdma->domain_fd = fd;
    rdma->profile.domain = (uint64_t)file.st_dev << 40 ^ file.st_ino;
}

/* Leaves `domain` NULL if the device refuses. */
void rdma_domain_open(struct rdma *rdma)
{
    if (!rdma->isolate)
        open_domain_file(rdma);
    struct ibv_xrcd_init_attr attributes = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = rdma->domain_fd,
        .oflags = O_CREAT,
    };
    rdma->domain = ibv_open_xrcd(rdma->device, &attributes);
    if (rdma->domain)
        return;
    rdma->profile.domain = 0;
    log_line(WEIR_LOG_INFO, "%s gives no XRC domain (%m), so each peer gets a queue pair",
             rdma->port.device);
}

void rdma_domain_close(struct rdma *rdma)
{
    if (rdma->domain)
        ibv_close_xrcd(rdma->domain);
    if (rdma->domain_fd < 0)
        return;
    struct stat file;
    if (flock(rdma->domain_fd, LOCK_EX | LOCK_NB) == 0 && fstat(rdma->domain_fd, &file) == 0 &&
        file.st_nlink) {
        char path[DOMAIN_PATH_SIZE];
        domain_path(path);
        unlink(path);
    }
    close(rdma->domain_fd);
}
