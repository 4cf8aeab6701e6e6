/* Creating and joining the verbs objects. */
#include <errno.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/transport/rdma/parts.h"

enum {
    MOST_RETRIES = 6, /* 7 means "for ever" for an empty queue, and to soft-RoCE for silence too */
    FOR_EVER = 7,
    EMPTY_QUEUE_WAIT = 14, /* 1.28 ms */
    ACK_TIMEOUT_UNIT_NS = 4096,
    LEAST_ACK_TIMEOUT = 16, /* mlx5 cards raise a lower one to this */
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

static bool leads_to(const struct rdma *rdma, const struct ibv_ah_attr *path,
                     const struct wire_route *route)
{
    const struct ibv_ah_attr wanted = rdma_port_address(&rdma->port, route);
    return route->fabric == WIRE_ROCE
               ? memcmp(&path->grh.dgid, &wanted.grh.dgid, sizeof wanted.grh.dgid) == 0
               : path->dlid == wanted.dlid;
}

struct ibv_qp *rdma_hold_target(struct rdma *rdma, uint32_t number, const struct wire_route *route,
                                uint32_t sender)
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
    if (target && ibv_query_qp(target, &attributes, IBV_QP_DEST_QPN | IBV_QP_AV, &unused) == 0 &&
        (attributes.dest_qp_num != sender || !leads_to(rdma, &attributes.ah_attr, route))) {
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

/* The last retry comes when the longest outage is over, and the failure one wait later. */
static void set_retries(struct ibv_qp_attr *attributes, uint64_t outage)
{
    uint8_t exponent = LEAST_ACK_TIMEOUT;
    while (((uint64_t)ACK_TIMEOUT_UNIT_NS << exponent) * MOST_RETRIES < outage)
        exponent++;
    const uint64_t wait = (uint64_t)ACK_TIMEOUT_UNIT_NS << exponent;
    attributes->timeout = exponent;
    attributes->retry_cnt = (uint8_t)((outage + wait - 1) / wait);
}

static bool join(struct rdma *rdma, struct ibv_qp *queue_pair, const struct wire_route *route,
                 const struct wire_profile *profile, const struct wire_offer *theirs,
                 uint32_t sequence, unsigned access, uint8_t empty_queue_retries)
{
    const struct ibv_device_attr *limits = &rdma->port.limits;
    struct ibv_qp_attr attributes = {
        .port_num = rdma->port.number,
        .pkey_index = rdma->port.pkey_index,
        .qp_access_flags = access,
        .ah_attr = rdma_port_address(&rdma->port, route),
        .path_mtu = (enum ibv_mtu)smaller(rdma->profile.mtu, profile->mtu),
        .dest_qp_num = theirs->queue_pair,
        .rq_psn = theirs->sequence,
        .max_dest_rd_atomic = rdma->profile.reads,
        .min_rnr_timer = EMPTY_QUEUE_WAIT,
        .sq_psn = sequence,
        .rnr_retry = empty_queue_retries,
        .max_rd_atomic = smaller(limits->max_qp_init_rd_atom, profile->reads),
    };
    set_retries(&attributes, rdma->port.outage);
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

static unsigned every_access(const struct rdma *rdma)
{
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (rdma->port.limits.atomic_cap == IBV_ATOMIC_NONE ? 0 : IBV_ACCESS_REMOTE_ATOMIC);
}

bool rdma_join_with_access(struct rdma *rdma, struct ibv_qp *queue_pair,
                           const struct wire_route *route, const struct wire_profile *profile,
                           const struct wire_offer *theirs, uint32_t sequence, unsigned access)
{
    return join(rdma, queue_pair, route, profile, theirs, sequence, access, FOR_EVER);
}

bool rdma_join_queue_pair(struct rdma *rdma, struct ibv_qp *queue_pair,
                          const struct wire_route *route, const struct wire_profile *profile,
                          const struct wire_offer *theirs, uint32_t sequence)
{
    return join(rdma, queue_pair, route, profile, theirs, sequence, every_access(rdma), FOR_EVER);
}

int rdma_join_error(const struct rdma *rdma)
{
    return rdma_is_neighbour_silent(errno) ? WEIR_EAGAIN
                                           : rdma_port_error(&rdma->port, "connect a queue pair");
}

/* No one will refill a queue of this end's own that is found empty. */
bool rdma_join_locally(struct rdma *rdma, struct ibv_qp *queue_pair, const struct ibv_qp *other)
{
    struct wire_offer theirs = {.queue_pair = other->qp_num};
    return join(rdma, queue_pair, &rdma->route, &rdma->profile, &theirs, 0, every_access(rdma),
                MOST_RETRIES);
}

void rdma_halt_queue_pair(struct ibv_qp *queue_pair)
{
    advance(queue_pair, &(struct ibv_qp_attr){0}, IBV_QPS_ERR, 0);
}

/*
 * Processes share an XRC domain by opening the same file, and whoever can open it can reach their
 * queues. So it is a file that only its user may open, which the last to leave removes.
 */
static void domain_path(char path[DOMAIN_PATH_SIZE])
{
    snprintf(path, DOMAIN_PATH_SIZE, "/dev/shm/weir-xrc-%u", geteuid());
}

/*
 * Senders share a link among those who name the same domain, so no other user may guess the name.
 * Appending is atomic, so all agree on the file's first word.
 */
static uint64_t domain_name(int fd, const struct stat *file)
{
    uint64_t name = random_word() | 1;
    if ((file->st_size < (off_t)sizeof name && write(fd, &name, sizeof name) < 0) ||
        pread(fd, &name, sizeof name, 0) != sizeof name)
        return (uint64_t)file->st_dev << 40 ^ file->st_ino;
    return name;
}

static void open_domain_file(struct rdma *rdma)
{
    char path[DOMAIN_PATH_SIZE];
    domain_path(path);
    int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    struct stat file;
    if (fstat(fd, &file) || file.st_uid != geteuid() || (file.st_mode & 077) ||
        flock(fd, LOCK_SH | LOCK_NB)) {
        close(fd);
        return;
    }
    rdma->domain_fd = fd;
    rdma->profile.domain = domain_name(fd, &file);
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
